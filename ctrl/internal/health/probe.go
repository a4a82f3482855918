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

	"github.com/weir-lb/weir/ctrl/model"
)

// A Probe is one check of one address.
type Probe struct {
	Addr  netip.AddrPort
	Check model.HealthCheck
}

const userAgent = "weir-probe"

var errTimeout = errors.New("no answer")

func timedOut(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout()
}

// run returns why the backend failed. Nil and errUnrefused are passes.
func (p Probe) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.Check.Timeout)
	defer cancel()
	try := p.connect
	switch p.Check.Type {
	case model.ProbeHTTP, model.ProbeHTTPS:
		try = p.get
	case model.ProbeGRPC:
		try = p.ask
	case model.ProbeUDP:
		try = p.exchange
	}

	err := try(ctx)
	if errors.Is(err, errUnrefused) {
		return err
	}
	if timedOut(err) {
		err = fmt.Errorf("%w in %v", errTimeout, p.Check.Timeout)
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno // without the addresses, which differ every time
	} else if err != nil {
		err = fmt.Errorf("%.200s", err.Error()) // it may quote the backend
	}
	if err != nil {
		return fmt.Errorf("%s probe of port %d: %w", p.Check.Type, p.Addr.Port(), err)
	}
	return nil
}

func (p Probe) connect(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Addr.String())
	if err != nil {
		return err
	}
	_ = conn.Close() // the handshake was the test
	return nil
}
