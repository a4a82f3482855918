package health

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
)

func (p Probe) checkHTTP(ctx context.Context, dial dialer) error {
	target := string(p.Check.Type) + "://" + p.Addr.String() + p.Check.Path
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, http.NoBody)
	if err != nil {
		return err
	}
	request.Host = p.Check.Host
	request.Header.Set("User-Agent", userAgent)
	// A bare transport follows no redirect and uses no proxy. It dials under the probe's context, because under
	// its own it would go on connecting after the timeout.
	transport := &http.Transport{
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 64 << 10,
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return dial(ctx, "tcp") },
		DialTLSContext:         func(context.Context, string, string) (net.Conn, error) { return p.dialTLS(ctx, dial) },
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

// dialTLS verifies no certificate. Those seldom name a backend's own address, and a probe sends nothing secret.
func (p Probe) dialTLS(ctx context.Context, dial dialer) (net.Conn, error) {
	conn, err := dial(ctx, "tcp")
	if err != nil {
		return nil, err
	}
	host := url.URL{Host: p.Check.Host}
	secured := tls.Client(conn, &tls.Config{InsecureSkipVerify: true, ServerName: host.Hostname()})
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}
