// Package health probes backends and reports when a verdict changes. It knows
// nothing of VIPs: a Probe is run once, however many of them ask for it.
package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/dsrprobe"
	"github.com/weir-lb/weir/ctrl/model"
)

// A Probe is one check of one address.
type Probe struct {
	Addr  netip.AddrPort
	Check model.HealthCheck
	DSR   DSR
	// Path, unless nil, takes the DSR.
	Path *dsrprobe.Path
}

// A DSR has a backend show that it takes a VIP's packets, as DSR brings them.
type DSR struct {
	VIP  model.Key
	Mode model.Mode
	MAC  [6]byte // if the backend has a fixed one
}

// Key returns what stays the same when a probe's Path changes.
func (p Probe) Key() Probe {
	p.Path = nil
	return p
}

// A dialer connects to what is being probed.
type dialer func(ctx context.Context, network string) (net.Conn, error)

const userAgent = "weir-probe"

var errTimeout = errors.New("no answer")

func timedOut(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout()
}

// run returns why the backend failed. Nil and errUnrefused are passes.
func (p Probe) run(ctx context.Context, detours *dsrprobe.Dialer) error {
	vip := p.DSR.VIP
	if p.Path == nil && vip.Addr.IsValid() {
		return p.withoutDetour(ctx)
	}
	var err error
	// A port that the VIP does not have may be open only on the backend's own address.
	if p.Path == nil || !vip.HasPort(p.Addr.Port()) {
		if err = p.direct(ctx); p.Path == nil || err != nil && !errors.Is(err, errUnrefused) {
			return err
		}
	} else if err = p.detoured(ctx, detours); !errors.Is(err, errUnrefused) || p.Check.Proxied {
		return err
	}

	// Nothing has shown yet that the backend takes the VIP. For UDP a reset will do: only a host that has the VIP sends one.
	if p.Check.Type = model.ProbeTCP; vip.Protocol == model.TCP {
		p.Addr = vip.Addr
	}
	if lack := p.detoured(ctx, detours); lack != nil && (vip.Protocol == model.TCP || !errors.Is(lack, syscall.ECONNREFUSED)) {
		return lack
	}
	return err
}

func (p Probe) withoutDetour(ctx context.Context) error {
	if p.Check.Proxied && p.Check.ProxyPort == 0 {
		return nil
	} else if p.Check.Proxied {
		p.Addr = netip.AddrPortFrom(p.Addr.Addr(), p.Check.ProxyPort)
	}
	if err := p.direct(ctx); err != nil {
		return fmt.Errorf("%w; it went to the backend's own address, since this machine has the VIP, or no address in its family", err)
	}
	return nil
}

func (p Probe) direct(ctx context.Context) error {
	dial := func(ctx context.Context, network string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, p.Addr.String())
	}
	return p.try(ctx, fmt.Sprint("port ", p.Addr.Port()), dial, func(ctx context.Context) error { return knock(ctx, p.Addr) })
}

func (p Probe) detoured(ctx context.Context, detours *dsrprobe.Dialer) error {
	p.Addr = netip.AddrPortFrom(p.DSR.VIP.Addr.Addr(), p.Addr.Port())
	dial := func(ctx context.Context, network string) (net.Conn, error) {
		return detours.Dial(ctx, *p.Path, network, p.Addr)
	}
	knock := func(ctx context.Context) error { return detours.HalfOpen(ctx, *p.Path, p.Addr) }
	err := p.try(ctx, fmt.Sprint(p.Addr, " by ", p.DSR.Mode), dial, knock)
	if errors.Is(err, errTimeout) && p.DSR.Mode.Tunnels() {
		return fmt.Errorf("%w; check that it ends the tunnel, and has the VIP", err)
	} else if errors.Is(err, errTimeout) {
		return fmt.Errorf("%w; check that it has the VIP", err)
	}
	return err
}

// try runs the check once, against what its failure is to name.
func (p Probe) try(ctx context.Context, what string, dial dialer, knock func(context.Context) error) error {
	deadline := time.Now().Add(p.Check.Timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var err error
	switch p.Check.Type {
	case model.ProbeHTTP, model.ProbeHTTPS:
		err = p.get(ctx, dial)
	case model.ProbeGRPC:
		err = p.ask(ctx, dial)
	case model.ProbeUDP:
		err = p.exchange(ctx, dial)
	default:
		err = knock(ctx)
	}
	err = p.explain(err, what)
	if err != nil && time.Since(deadline) > lateness {
		return lateError{err}
	}
	return err
}

func (p Probe) explain(err error, what string) error {
	if err == nil || errors.Is(err, errUnrefused) {
		return err
	}
	if timedOut(err) && !isOwnFault(err) { // Go takes EAGAIN for a timeout
		err = fmt.Errorf("%w in %v", errTimeout, p.Check.Timeout)
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno // without the addresses, which differ every time
	} else {
		err = fmt.Errorf("%.200s", err.Error()) // it may quote the backend
	}
	return fmt.Errorf("%s probe of %s: %w", p.Check.Type, what, err)
}
