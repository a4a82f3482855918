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

	"github.com/weir-lb/weir/ctrl/internal/detour"
	"github.com/weir-lb/weir/ctrl/model"
)

// A Probe is one check of one address.
type Probe struct {
	Addr   netip.AddrPort
	Check  model.HealthCheck
	Detour Detour
	// Way, unless nil, takes the Detour.
	Way *detour.Way
}

// A Detour has a backend show that it takes a VIP's packets, as DSR brings them.
type Detour struct {
	VIP  model.Key
	Mode model.Mode
	MAC  [6]byte // if the backend has a fixed one
}

// Key returns what stays the same when a probe's Way changes.
func (p Probe) Key() Probe {
	p.Way = nil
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
func (p Probe) run(ctx context.Context, detours *detour.Dialer) error {
	ctx, cancel := context.WithTimeout(ctx, p.Check.Timeout)
	defer cancel()
	vip := p.Detour.VIP
	// A port that the VIP does not have may be open only on the backend's own address.
	if p.Way == nil || !vip.HasPort(p.Addr.Port()) {
		err := p.try(ctx, func(ctx context.Context, network string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, p.Addr.String())
		})
		if p.Way == nil || err != nil {
			return p.explain(err, fmt.Sprint("port ", p.Addr.Port()))
		}
		if p.Check.Type == model.ProbeUDP && vip.Protocol == model.UDP {
			return nil
		}
		if p.Check.Type = model.ProbeTCP; vip.Protocol == model.TCP {
			p.Addr = vip.Addr
		}
	}

	p.Addr = netip.AddrPortFrom(vip.Addr.Addr(), p.Addr.Port())
	err := p.try(ctx, func(ctx context.Context, network string) (net.Conn, error) {
		return detours.Dial(ctx, *p.Way, network, p.Addr)
	})
	if errors.Is(err, syscall.ECONNREFUSED) && !vip.HasPort(p.Addr.Port()) {
		return nil // only a host that has the VIP resets a connection to it
	}
	if err = p.explain(err, fmt.Sprint(p.Addr, " by ", p.Detour.Mode)); errors.Is(err, errTimeout) && p.Detour.Mode.Tunnels() {
		return fmt.Errorf("%w; check that it ends the tunnel, and has the VIP", err)
	} else if errors.Is(err, errTimeout) {
		return fmt.Errorf("%w; check that it has the VIP", err)
	}
	return err
}

func (p Probe) try(ctx context.Context, dial dialer) error {
	switch p.Check.Type {
	case model.ProbeHTTP, model.ProbeHTTPS:
		return p.get(ctx, dial)
	case model.ProbeGRPC:
		return p.ask(ctx, dial)
	case model.ProbeUDP:
		return p.exchange(ctx, dial)
	}
	conn, err := dial(ctx, "tcp")
	if err == nil {
		_ = conn.Close() // the handshake was the test
	}
	return err
}

func (p Probe) explain(err error, what string) error {
	if err == nil || errors.Is(err, errUnrefused) {
		return err
	}
	if timedOut(err) {
		err = fmt.Errorf("%w in %v", errTimeout, p.Check.Timeout)
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno // without the addresses, which differ every time
	} else {
		err = fmt.Errorf("%.200s", err.Error()) // it may quote the backend
	}
	return fmt.Errorf("%s probe of %s: %w", p.Check.Type, what, err)
}
