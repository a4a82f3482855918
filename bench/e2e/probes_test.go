package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/weir-lb/weir/bench/lab"
)

// verdicts returns a function that sets a probe, and waits until the backend is healthy or else has this reason.
func verdicts(t *testing.T, l *lab.Lab, protocol string) func(probe, reason string) {
	w := start(t, l, file(""))
	return func(probe, reason string) {
		t.Helper()
		keys := fmt.Sprintf("protocol: %s, healthCheck: {interval: 50ms, timeout: 500ms, %s}", protocol, probe)
		lab.Check(t, w.Reload(t, file(""))) // so that no verdict is carried over
		lab.Check(t, w.Reload(t, file("", vip(l.VIP, keys, l.Backends[0]))))
		for i := range l.VIP.Both() {
			lab.Eventually(t, func() error {
				b := w.VIPs(t)[i].Backends[0]
				if reason == "" {
					return lab.Equal(probe+": "+b.Reason, b.State, "healthy")
				}
				return lab.Contains(b.Reason, reason)
			})
		}
	}
}

func listen(t *testing.T, b *lab.Backend) (listener net.Listener) {
	lab.Check(t, b.Do(func() (err error) { listener, err = net.Listen("tcp", ":9000"); return err }))
	return listener
}

func TestHTTPSProbesNameTheHost(t *testing.T) {
	l := lab.New(t, lab.Options{Backends: 1})
	server := &httptest.Server{Listener: listen(t, l.Backends[0]), Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS.ServerName != "shop" || r.Host != "shop:443" {
			w.WriteHeader(http.StatusMisdirectedRequest)
		}
	})}}
	server.StartTLS()
	defer server.Close()

	expect := verdicts(t, l, "tcp")
	expect("type: https, port: 9000, host: 'shop:443'", "")
	expect("type: https, port: 9000", "status 421")
	expect("type: https, port: 8080", "does not look like a TLS handshake")
}

func TestGRPCProbesAskTheHealthService(t *testing.T) {
	l := lab.New(t, lab.Options{Backends: 1})
	server, states, listener := grpc.NewServer(), health.NewServer(), listen(t, l.Backends[0])
	healthv1.RegisterHealthServer(server, states)
	states.SetServingStatus("shop.Cart", healthv1.HealthCheckResponse_NOT_SERVING)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	expect := verdicts(t, l, "tcp")
	expect("type: grpc, port: 9000", "")
	expect("type: grpc, port: 9000, service: shop.Cart", "it is NOT_SERVING")
	expect("type: grpc, port: 9000, service: shop.Till", `knows no service "shop.Till"`)
	expect("type: grpc, port: 8080", "speaks gRPC")
	expect("type: grpc, port: 9001", "connection refused")
}

func TestUDPProbes(t *testing.T) {
	l := lab.New(t, lab.Options{Backends: 1})
	l.Backends[0].Sysctl(t, "ipv4/icmp_ratelimit=0", "ipv6/icmp/ratelimit=0")
	l.Backends[0].Sh(t, "nft 'add table inet quiet; add chain inet quiet in { type filter hook input priority 0; }; add rule inet quiet in udp dport 9000 drop'")

	expect := verdicts(t, l, "udp")
	expect("type: udp, send: 0x70696E67ff, expect: ping", "")
	expect("type: udp, send: ping, expect: pong", "lacks what is expected")
	expect("type: udp, port: 9001", "connection refused")
	expect("type: udp, port: 9000", "")
	expect("type: udp, port: 9000, send: ping", "no answer")
}
