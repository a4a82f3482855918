package guides

import (
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/bench/router"
)

func TestBGP(t *testing.T) {
	t.Parallel()
	for _, kind := range router.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			followBGP(t, kind)
		})
	}
}

func followBGP(t *testing.T, kind router.Kind) {
	vip := netip.MustParseAddrPort("203.0.113.10:80")
	guide := follow(t, "bgp.md")
	l := lab.New(t, lab.Options{})
	second := l.Join(t, "lb-2", lab.OnLAN(3), 1)
	lb1 := newTerminal(t, l.Balancer.Host)
	lb2 := newTerminal(t, second.Host)
	console := newTerminal(t, l.Router.Host)

	r := kind.Start(t, l.Router, router.Options{})
	console.run(guide.commands("fib_multipath_hash_policy"))
	for _, server := range addWebServers(t, l, 80) {
		newTerminal(t, server.Host).run(guide.commands("arp_ignore"))
	}
	for _, lb := range []terminal{lb1, lb2} {
		lb.save(guide.config())
		lb.start(guide.commands("weir run"))
	}
	lb1.expect(guide.example("weir peers"))
	lb2.expect(guide.example("weir peers"))
	console.expect(guide.example("ip route"))
	newTerminal(t, l.Client.Host).expect(guide.example("curl"))
	open := expectServers(t, l.Client, vip.String(), "web-1 web-2")

	lb1.run(guide.commands("weir drain"))
	r.AwaitForwarding(t, vip.Addr(), second.Addrs)
	expectOpen(t, open)
	lb1.run(guide.commands("weir undrain"))
	console.expect(guide.example("ip route"))
	expectOpen(t, open)
}
