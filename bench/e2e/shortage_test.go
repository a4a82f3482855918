package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

// expectRefusal requires a reset in answer to the first SYN.
func expectRefusal(t *testing.T, from lab.Machine, to netip.AddrPort) {
	t.Helper()
	if _, err := from.TryDial("tcp", to, lab.Patience); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Fatalf("%s: got %v, want a refusal", from.Name, err)
	}
}

// dialUntilRefused returns the connections that were let in.
func dialUntilRefused(t *testing.T, from lab.Machine, to netip.AddrPort) (conns []*lab.Conn) {
	t.Helper()
	for range 100 {
		c, err := from.TryDial("tcp", to, lab.Patience)
		if errors.Is(err, syscall.ECONNREFUSED) {
			return conns
		}
		lab.Check(t, err)
		t.Cleanup(func() { _ = c.Close() })
		conns = append(conns, c)
	}
	t.Fatalf("%s has opened 100 connections, and none was refused", from.Name)
	return nil
}

func explainFor(t *testing.T, w *lab.Weir, from lab.Machine, to netip.AddrPort) string {
	t.Helper()
	return table(t, w, "explain", netip.AddrPortFrom(from.Like(to.Addr()), 9).String(), to.String())
}

// A complaint is what an appliance should say, wherever an operator looks, of the lab's IPv4 VIP.
type complaint struct {
	reason  ctrl.PressureReason
	words   []string
	metric  string // a query that has data
	alert   string
	ended   string
	provoke func() // keeps the condition alive
}

func expectComplaint(t *testing.T, l *lab.Lab, w *lab.Weir, c complaint) {
	t.Helper()
	name := echo(l.VIP.V4).String() + "/tcp"
	words := append([]string{name, string(c.reason)}, c.words...)
	meanwhile := func(check func() error) {
		t.Helper()
		lab.Eventually(t, func() error {
			c.provoke()
			return check()
		})
	}
	page := func(path string) string {
		_, html := get(t, l.Balancer, "http://127.0.0.1:9870"+path)
		return html
	}

	meanwhile(func() error { return lab.Contains(w.Output(), words...) })
	meanwhile(func() error { return lab.Contains(w.Run(t, "status"), words...) })
	meanwhile(func() error { return lab.Contains(page("/"), words...) })
	meanwhile(func() error { return lab.Contains(page("/vip?name="+name), words...) })
	meanwhile(func() error { return lab.Contains(fmt.Sprint(w.Status(t).Pressure), words...) })
	meanwhile(func() error { return lab.Contains(fmt.Sprint(w.VIPs(t)[0].Pressure), string(c.reason)) })
	meanwhile(func() error { return prometheusAnswers(t, l, c.metric) })
	meanwhile(func() error { return prometheusAnswers(t, l, "ALERTS", c.alert) })
	code, _ := get(t, l.Balancer, "http://127.0.0.1:9871/readyz")
	lab.Check(t, lab.Equal("/readyz", code, http.StatusOK))

	t.Log("Left alone, it says that this is over.")
	lab.Within(t, 20*time.Second+lab.Patience, func() error {
		log := w.Output()
		return errors.Join(
			lab.Equal("ends in the log", strings.Count(log, c.ended), strings.Count(log, c.words[0])),
			lab.Equal("pressures in the status", len(w.Status(t).Pressure), 0))
	})
}

func TestAFullTableRefusesAtOnceAndSaysWhy(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	startPrometheus(t, l)
	// With so small a table, a few SYNs would turn the SYN proxy on, which has its own part below.
	w := start(t, l, file("maxFlows: 64", vip(l.VIP, "", l.Backends...)))
	to := echo(l.VIP.V4)

	t.Log("One client takes all that it may, which leaves room for another.")
	conns := dialUntilRefused(t, l.Client, to)
	lab.Check(t, lab.Equal("its connections", len(conns), 64*7/8))
	contains(t, explainFor(t, w, l.Client, to),
		"Flow table is nearly full, and this client holds as many flows as are left for it", "is refused: table_full")
	contains(t, explainFor(t, w, l.Router, to), "is forwarded")
	lab.Eventually(t, func() error { return prometheusAnswers(t, l, "ALERTS", "WeirFlowTableNearlyFull") })

	t.Log("More clients take all that the VIP may, which leaves room for another.")
	for i := range 4 {
		conns = append(conns, dialUntilRefused(t, l.Join(t, fmt.Sprint("client", i), lab.OnLAN(50+i), 1), to)...)
	}
	lab.Check(t, lab.Equal("the VIP's connections", len(conns), 64*15/16))
	contains(t, explainFor(t, w, l.Router, to), "this VIP holds more than its share", "is refused: table_full")
	l.Router.Dial(t, "tcp", echo(l.VIP.V6))

	expectComplaint(t, l, w, complaint{
		reason:  "table_full",
		words:   []string{"the flow table is full", "raise maxFlows"},
		metric:  `weir_vip_drops_total{vip="192.0.2.100:7000",reason="table_full"} > 0`,
		alert:   "WeirFlowTableFull",
		ended:   "no longer refused for a full flow table",
		provoke: func() { expectRefusal(t, l.Router, to) },
	})

	t.Log("Behind the SYN proxy, the reset follows the handshake.")
	lab.Check(t, w.Reload(t, file("maxFlows: 64", vip(l.VIP, "synProxy: always", l.Backends...))))
	_, err := l.Router.TryDial("tcp", to, lab.Patience)
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v, want a reset", err)
	}
	for _, c := range conns {
		c.Echo(t, 100)
	}
}

func TestPortExhaustionRefusesAtOnceAndSaysWhy(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 2})
	startPrometheus(t, l)
	// That leaves 16 ports. The kernel's own are in the DSR prober's block, of which Weir reserves none.
	l.Balancer.Sysctl(t, "ipv4/ip_local_port_range=53248 57343",
		"ipv4/ip_local_reserved_ports=1024-53247,57344-65499,65516-65535")
	w := start(t, l, file("", vip(l.VIP, "", l.Backends[0])))
	to := echo(l.VIP.V4)

	t.Log("One client takes all that it may, and others take the rest.")
	conns := dialUntilRefused(t, l.Client, to)
	contains(t, explainFor(t, w, l.Client, to),
		"Source ports few are left to the backends, and this client holds as many as are left", "is refused: no_source_port")
	for i := range 2 {
		conns = append(conns, dialUntilRefused(t, l.Join(t, fmt.Sprint("client", i), lab.OnLAN(50+i), 1), to)...)
	}
	lab.Check(t, lab.Equal("connections", len(conns), 16))
	contains(t, explainFor(t, w, l.Router, to), "none is left to the backends", "is refused: no_source_port")

	expectComplaint(t, l, w, complaint{
		reason:  "no_source_port",
		words:   []string{"source ports to the backends are exhausted", "add backends"},
		metric:  `weir_vip_drops_total{vip="192.0.2.100:7000",reason="no_source_port"} > 0`,
		alert:   "WeirSourcePortsExhausted",
		ended:   "no longer refused for want of source ports",
		provoke: func() { expectRefusal(t, l.Router, to) },
	})

	t.Log("The advice works.")
	lab.Check(t, w.Reload(t, file("", vip(l.VIP, "", l.Backends...))))
	w.AwaitBackend(t, l.Backends[1].Machine, ctrl.Healthy)
	port := 0
	lab.Eventually(t, func() error {
		port++
		return lab.Contains(table(t, w, "explain", fmt.Sprint(l.Router.V4, ":", port), to.String()),
			"is passed over", "Backend "+echo(l.Backends[1].V4).String(), "is forwarded")
	})
	for range 8 {
		lab.Check(t, lab.Equal("backend", l.Router.Dial(t, "tcp", to).Backend, l.Backends[1].Name))
	}
	for _, c := range conns {
		c.Echo(t, 100)
	}
}

func TestASYNFloodIsReported(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	startPrometheus(t, l)
	w := start(t, l, file("maxFlows: 256", vip(l.VIP, "", l.Backends...)))
	to := echo(l.VIP.V4)
	f := newInjector(t, l, w)
	flood := func() {
		var frames [][]byte
		for i := range 100 {
			frames = append(frames, f.frame(netip.AddrFrom4([4]byte{198, 18, 0, byte(i)}), to, "syn", ""))
		}
		lab.Inject(t, f.queues[0], frames...)
	}

	lab.Eventually(t, func() error {
		flood()
		return lab.Contains(explainFor(t, w, l.Client, to), "SYN proxy is on while half-open", "is forwarded")
	})
	var c *lab.Conn
	lab.Eventually(t, func() error {
		flood()
		c = l.Client.Dial(t, "tcp", to)
		return lab.Contains(table(t, w, "explain", c.LocalAddr().String(), to.String()), "through the SYN proxy")
	})
	expectComplaint(t, l, w, complaint{
		reason:  "syn_flood",
		words:   []string{"the SYN proxy is on"},
		metric:  "weir_vip_syn_cookies_sent_total > weir_vip_syn_cookies_accepted_total > 0",
		alert:   "WeirSYNFlood",
		ended:   "the SYN proxy is off",
		provoke: flood,
	})
	c.Echo(t, 100)
}

func TestExplainNamesTheConnectionLimitThatRefuses(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	w := start(t, l, file("", vip(l.VIP, "maxConnections: 3, maxConnectionsPerSource: 2", l.Backends...)))
	to := echo(l.VIP.V4)

	lab.Check(t, lab.Equal("one client's connections", len(dialUntilRefused(t, l.Client, to)), 2))
	contains(t, explainFor(t, w, l.Client, to), "maxConnectionsPerSource, 2", "is refused: source_limit")
	lab.Check(t, lab.Equal("another's", len(dialUntilRefused(t, l.Router, to)), 1))
	contains(t, explainFor(t, w, l.Router, to), "its maxConnections, 3", "is refused: connection_limit")

	_, metrics := get(t, l.Balancer, "http://127.0.0.1:9871/metrics")
	contains(t, metrics, `weir_vip_drops_total{protocol="tcp",reason="source_limit",vip="192.0.2.100:7000"} 1`)
	lab.Check(t, lab.Equal("pressures, which a chosen limit is not", len(w.Status(t).Pressure), 0))
}
