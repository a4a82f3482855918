package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
)

// healthChecker returns a function that sets a probe, and waits until the backend is healthy or else has this reason.
// The VIP is on port 9000 if it is to take the probe.
func healthChecker(t *testing.T, l *lab.Lab, keys string) func(probe, reason string) {
	w := start(t, l, file(""))
	return func(probe, reason string) {
		t.Helper()
		vips := vip(l.VIP,
			fmt.Sprintf("%s, healthCheck: {interval: 50ms, timeout: 500ms, %s}", keys, probe), l.Backends[0])
		if strings.Contains(keys, "dsr") {
			vips = strings.ReplaceAll(vips, "7000", "9000")
		}
		lab.Check(t, w.Reload(t, file(""))) // so that no verdict is carried over
		lab.Check(t, w.Reload(t, file("", vips)))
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

func listen(t *testing.T, b *lab.Backend) net.Listener { return b.ListenStream(t, "tcp", ":9000") }

// directAndTunnelled runs f with probes by the kernel's TCP, and by our own.
func directAndTunnelled(t *testing.T, f func(t *testing.T, l *lab.Lab, key string)) {
	for _, mode := range []model.Mode{model.FullNAT, model.DSRGRE} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			f(t, lab.NewFor(t, mode, binary, lab.Options{Backends: 1}), "mode: "+string(mode))
		})
	}
}

func TestHTTPSProbesNameTheHost(t *testing.T) {
	t.Parallel()
	directAndTunnelled(t, httpsProbesNameTheHost)
}

func httpsProbesNameTheHost(t *testing.T, l *lab.Lab, key string) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS.ServerName != "shop" || r.Host != "shop:443" {
			w.WriteHeader(http.StatusMisdirectedRequest)
		}
	})
	server := &httptest.Server{Listener: listen(t, l.Backends[0]), Config: &http.Server{Handler: handler}}
	server.StartTLS()
	defer server.Close()

	expect := healthChecker(t, l, key)
	expect("type: https, port: 9000, host: 'shop:443'", "")
	expect("type: https, port: 9000", "status 421")
	expect("type: https, port: 8080", "does not look like a TLS handshake")
}

func TestGRPCProbesAskTheHealthService(t *testing.T) {
	t.Parallel()
	directAndTunnelled(t, grpcProbesAskTheHealthService)
}

func grpcProbesAskTheHealthService(t *testing.T, l *lab.Lab, key string) {
	server := grpc.NewServer()
	states := health.NewServer()
	listener := listen(t, l.Backends[0])
	healthv1.RegisterHealthServer(server, states)
	states.SetServingStatus("shop.Cart", healthv1.HealthCheckResponse_NOT_SERVING)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	expect := healthChecker(t, l, key)
	expect("type: grpc, port: 9000", "")
	expect("type: grpc, port: 9000, service: shop.Cart", "it is NOT_SERVING")
	expect("type: grpc, port: 9000, service: shop.Till", `knows no service "shop.Till"`)
	expect("type: grpc, port: 8080", "speaks gRPC")
	expect("type: grpc, port: 9001", "connection refused")
}

func TestUDPProbes(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	l.Backends[0].Sysctl(t, "ipv4/icmp_ratelimit=0", "ipv6/icmp/ratelimit=0")
	l.Backends[0].Filter(t, "input", "udp dport 9000 drop")

	expect := healthChecker(t, l, "protocol: udp")
	expect("type: udp, send: 0x70696E67ff, expect: ping", "")
	expect("type: udp, send: ping, expect: pong", "lacks what is expected")
	expect("type: udp, port: 9001", "connection refused")
	expect("type: udp, port: 9000", "")
	expect("type: udp, port: 9000, send: ping", "no answer")
}

func TestUnderDSRABackendThatLacksTheVIPIsDown(t *testing.T) {
	t.Parallel()
	for _, mode := range []model.Mode{model.DSR, model.DSRIPIP, model.DSRGRE} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			l := lab.NewFor(t, mode, binary, lab.Options{Backends: 1})
			b, key := l.Backends[0], "mode: "+string(mode)
			b.Filter(t, "input", "udp dport 55 drop")
			b.Forward(t) // so that a probe which it does not take comes back to the VIP
			w := start(t, l, file("healthCheck: {interval: 50ms, timeout: 500ms}",
				vip(l.VIP, key, b), vip(l.VIP, key+", protocol: udp, healthCheck: {type: udp, send: ping}", b),
				strings.ReplaceAll(vip(l.VIP, key+", healthCheck: {type: http}", b), "7000", "8080"),
				strings.ReplaceAll(vip(l.VIP, key+", protocol: udp, "+httpProbe, b), "7000", "53"),
				strings.Replace(vip(l.VIP, key+", protocol: udp, healthCheck: {type: udp, send: ping, port: 7000}", b),
					"7000, backends", "54, backends", 2),
				strings.ReplaceAll(vip(l.VIP, key+", protocol: udp, healthCheck: {type: udp}", b), "7000", "55")))
			w.AwaitBackend(t, b.Machine, ctrl.Healthy)

			b.Sh(t,
				fmt.Sprint("ip addr del dev lo ", l.VIP.V4, "/32"),
				fmt.Sprint("ip addr del dev lo ", l.VIP.V6, "/128"))
			contains(t, w.AwaitBackend(t, b.Machine, ctrl.Unhealthy), "by "+string(mode), "has the VIP")

			lab.Check(t, w.Reload(t, file(quickProbes, vip(l.VIP, key+", healthCheck: {direct: true}", b))))
			w.AwaitBackend(t, b.Machine, ctrl.Healthy)
		})
	}
}
