// Package health probes backends and reports when a verdict changes. It knows
// nothing of VIPs: a Probe is run once, however many of them ask for it.
package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"syscall"

	"github.com/weir-lb/weir/ctrl/model"
)

// A Probe is one check of one address.
type Probe struct {
	Addr  netip.AddrPort
	Check model.HealthCheck
}

var errTimeout = errors.New("no answer")

// run returns why the backend failed, or nil.
func (p Probe) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.Check.Timeout)
	defer cancel()
	try := p.connect
	if p.Check.Type == model.ProbeHTTP {
		try = p.get
	}

	err := try(ctx)
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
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

func (p Probe) get(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.Addr.String()+p.Check.Path, http.NoBody)
	if err != nil {
		return err
	}
	request.Host = p.Check.Host
	request.Header.Set("User-Agent", "weir-probe")
	// A bare transport follows no redirect and uses no proxy. Left to itself, it would go on dialling after the timeout.
	transport := &http.Transport{
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
		DialContext: func(_ context.Context, network, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close() // the status was the test
	if want := p.Check.ExpectStatus; response.StatusCode < want.First || response.StatusCode > want.Last {
		return fmt.Errorf("status %d, expected %d-%d", response.StatusCode, want.First, want.Last)
	}
	return nil
}
