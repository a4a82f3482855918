package router_test

import (
	"flag"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/bench/router"
	"github.com/weir-lb/weir/ctrl"
)

var binary string

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // they mostly wait for timers
	lab.WithPrograms(func(weir string) {
		binary = weir
		m.Run()
	})
}

// A site is a lab with one backend, in which a story is told to one kind of router.
type site struct {
	*lab.Lab
	router.Kind
	t *testing.T
}

func withEach(t *testing.T, f func(*testing.T, site)) {
	t.Parallel()
	for _, kind := range router.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			f(t, site{lab.New(t, lab.Options{Backends: 1}), kind, t})
		})
	}
}

// routed is a VIP that only BGP can bring traffic to.
var routed = lab.ParseAddrs("203.0.113.10", "2001:db8:5::10")

const (
	route4 = "203.0.113.10/32 192.0.2.2"
	route6 = "2001:db8:5::10/128 2001:db8:1::2"
	tor    = "{address: 192.0.2.1, asn: 65000}"
)

// Most stories have no use for BFD, and would only be exposed to a machine that stalls.
var plain = router.Options{NoBFD: true}

func file(bgp string, vips ...string) string {
	return fmt.Sprintf("interface: eth0\nhealthCheck: {interval: 100ms, timeout: 5s}\n"+
		"bgp: {asn: 65001, %s}\nvips:\n%s", bgp, strings.Join(vips, ""))
}

// vip has the backends from OnLAN(11) up, one unless it is told more.
func vip(address, keys string, more ...int) string {
	var backends string
	for _, n := range append([]int{11}, more...) {
		backends += fmt.Sprintf("{address: '%s', port: 7000}, ", lab.OnLAN(n).Like(netip.MustParseAddr(address)))
	}
	if !strings.Contains(keys, "ports:") {
		keys = "port: 7000, " + keys
	}
	return fmt.Sprintf("- {address: '%s', backends: [%s], %s}\n", address, backends, keys)
}

func both(keys string) string { return vip(routed.V4.String(), keys) + vip(routed.V6.String(), keys) }

func echo(addr netip.Addr) netip.AddrPort { return netip.AddrPortFrom(addr, lab.EchoPort) }

func (s site) weir(config string) *lab.Weir {
	s.t.Helper()
	return s.Balancer.NewWeir(s.t, binary, config).Start(s.t)
}

// peer waits until the first one's status, as printed with its field names, has all the parts.
func peer(t *testing.T, w *lab.Weir, parts ...string) (p ctrl.PeerStatus) {
	t.Helper()
	lab.Eventually(t, func() error {
		if peers := w.Status(t).Peers; len(peers) > 0 {
			p = peers[0]
		}
		return lab.Contains(fmt.Sprintf("%+v", p), parts...)
	})
	return p
}

// another waits for a session that is not the old one.
func another(t *testing.T, r *router.Router, neighbour netip.Addr, old string) (id string) {
	t.Helper()
	lab.Eventually(t, func() error {
		id = r.Session(t, neighbour)
		return lab.Equal("a new session", id != old, true)
	})
	return id
}

// monitor records the changes to a machine's routes.
func monitor(t *testing.T, m lab.Machine) *lab.Process {
	t.Helper()
	p := m.Start(t, "ip", "monitor", "route")
	lab.Eventually(t, func() error {
		m.Sh(t, "ip route add blackhole 10.99.0.0/16", "ip route del 10.99.0.0/16")
		return lab.Contains(p.Output(), "10.99.0.0")
	})
	return p
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q is in:\n%s", part, text)
		}
	}
}
