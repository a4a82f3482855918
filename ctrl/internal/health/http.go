package health

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
)

func (p Probe) get(ctx context.Context, dial dialer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, string(p.Check.Type)+"://"+p.Addr.String()+p.Check.Path, http.NoBody)
	if err != nil {
		return err
	}
	request.Host = p.Check.Host
	request.Header.Set("User-Agent", userAgent)
	// A bare transport follows no redirect and uses no proxy. Left to itself, it would go on connecting after the timeout.
	transport := &http.Transport{
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
		DialContext: func(_ context.Context, network, _ string) (net.Conn, error) { return dial(ctx, network) },
		DialTLSContext: func(_ context.Context, network, _ string) (net.Conn, error) {
			conn, err := dial(ctx, network)
			if err != nil {
				return nil, err
			}
			// Certificates seldom name a backend's own address, and a probe sends nothing secret.
			secured := tls.Client(conn, &tls.Config{InsecureSkipVerify: true, ServerName: (&url.URL{Host: p.Check.Host}).Hostname()})
			if err := secured.HandshakeContext(ctx); err != nil {
				_ = conn.Close()
				return nil, err
			}
			return secured, nil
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
