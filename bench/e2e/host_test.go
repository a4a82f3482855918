package e2e

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

func TestSourceNATLeavesTheHostItsPorts(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1, Queues: 3})
	// That leaves 65500 to 65519, of which the host has a socket on one. The kernel's own are in the DSR prober's block,
	// of which none is reserved.
	l.Balancer.Sysctl(t, "ipv4/ip_local_port_range=53248 57343",
		"ipv4/ip_local_reserved_ports=1024-53247,57344-65499,65520-65535")
	l.Balancer.ListenPacket(t, "udp", ":65510")
	w := start(t, l, file(quickProbes, vip(l.VIP, "", l.Backends...)))
	logs(t, w, "few ports are left")

	// The last ports go only to sources that hold none.
	conns := dialMany(t, l.Client, "tcp", echo(l.VIP.V4), 17)
	conns = append(conns, l.Router.Dial(t, "tcp", echo(l.VIP.V4)), l.Backends[0].Dial(t, "tcp", echo(l.VIP.V4)))
	for _, c := range conns {
		if port := c.Seen.Port(); port < 65500 || port > 65519 || port == 65510 {
			t.Errorf("took port %d", port)
		}
	}
	newcomer := l.Join(t, "newcomer", lab.OnLAN(50), 1)
	if _, err := newcomer.TryDial("tcp", echo(l.VIP.V4), lab.Patience); !isRefusal(err) {
		t.Errorf("a twentieth connection gave %v", err)
	}
	lab.Eventually(t, func() error { return lab.Equal("counted", drops(t, w, "no_source_port") > 0, true) })

	// The host talks to the same backend and port, as its probes do all along.
	lab.Check(t, lab.Equal("the host's connections",
		l.Balancer.Shares(t, "tcp", echo(l.Backends[0].V4), 200)["backend1"], 200))
	w.AwaitBackend(t, l.Backends[0].Machine, ctrl.Healthy)
	for _, c := range conns {
		c.Echo(t, 100)
	}

	l.Balancer.Sysctl(t, "ipv4/ip_local_reserved_ports=1024-53247,57344-65535")
	contains(t, w.AwaitBackend(t, l.Backends[0].Machine, ctrl.Unreachable), "ip_local_port_range")
}

func TestSNATAddressesOfWeirsOwn(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1, Queues: 3})
	l.Balancer.Sysctl(t, "ipv4/ip_local_port_range=1024 65535")
	start(t, l, file("snat: {addresses: [192.0.2.8, 192.0.2.9, '2001:db8:1::8', '2001:db8:1::9']}",
		tcpAndUDP(l.VIP, "", l.Backends...)))

	each(t, l.VIP, func(t *testing.T, network string, to netip.AddrPort) {
		used := make(map[netip.Addr]bool)
		for range 40 {
			used[l.Client.Dial(t, network, to).Seen.Addr()] = true
		}
		if len(used) != 2 || !used[lab.OnLAN(8).Like(to.Addr())] || !used[lab.OnLAN(9).Like(to.Addr())] {
			t.Errorf("sources: %v", used)
		}
	})
}

func TestAVIPOnTheHostsAddressTakesOnlyItsPorts(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	lab.Serve(t, l.Balancer)
	w := start(t, l, file("", vip(l.Balancer.Addrs, "", l.Backends...)))
	answers := func(network, want string) {
		t.Helper()
		for _, addr := range l.Balancer.Both() {
			lab.Check(t, lab.Equal(network, l.Client.Dial(t, network, echo(addr)).Backend, want))
			l.Client.ExpectPing(t, addr)
			status, _ := get(t, l.Client, fmt.Sprint("http://", netip.AddrPortFrom(addr, lab.HealthPort)))
			lab.Check(t, lab.Equal("the host's own server", status, 200))
		}
	}

	answers("tcp", "backend1")
	answers("udp", "balancer")
	w.Stop(t)
	answers("tcp", "balancer")
}
