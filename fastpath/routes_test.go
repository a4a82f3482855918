package fastpath

import (
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/sweep"
)

func TestRepliesFollowTheRouteOrElseTheSender(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := newRig(t, rigOptions{})
		r.serve(fam.services(FullNAT, fam.backend(0))...)
		route := func(gateways ...Hop) {
			r.setHost(func(h *Host) { h.Routes = []Route{{Prefix: fam.everywhere, Gateways: gateways}} })
		}
		first, second, moved := Hop{Ifindex: ifindex, MAC: [6]byte{2, 1}}, Hop{Ifindex: ifindex, MAC: [6]byte{2, 2}}, [6]byte{2, 3}

		route(first)
		c := r.connect(fam.request(0, "syn"))
		same(t, "with a route", r.pass(c.fromBackend("ack")).dstMAC, first.MAC)
		route(second)
		same(t, "after it changed, with the client silent", r.pass(c.fromBackend("ack")).dstMAC, second.MAC)

		route()
		r.refuses(c.fromBackend("ack"), counters.DropNoNextHop)
		route(first)
		same(t, "after a gap, with the client silent", r.pass(c.fromBackend("ack")).dstMAC, first.MAC)

		route()
		r.refuses(c.fromBackend("ack"), counters.DropNoNextHop)
		r.pass(c.fromClient("ack"))
		same(t, "without one", r.pass(c.fromBackend("ack")).dstMAC, routerMAC)
		r.pass(c.fromClient("ack").with(func(f *frame) { f.srcMAC = moved }))
		same(t, "after the sender moved", r.pass(c.fromBackend("ack")).dstMAC, moved)

		route(second)
		r.wait(sweep.Interval)
		same(t, "once there is a route again", r.pass(c.fromBackend("ack")).dstMAC, second.MAC)

		route(first, second)
		used := make(map[[6]byte]bool)
		for n := 1; n < 40; n++ {
			used[r.pass(r.connect(fam.request(n, "syn")).fromBackend("ack")).dstMAC] = true
		}
		same(t, "equal-cost gateways in use", len(used), 2)
	})
}

func TestFlowsOutlastAnAddressThatIsAwayAndAnInterfaceThatIsMadeAgain(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r, self := newRig(t, rigOptions{}), fam.self.Addr()
		r.serve(fam.services(FullNAT, fam.backend(0))...)
		tcp, udp := r.connect(fam.request(0, "syn")), r.connect(fam.request(0, "udp"))

		lost := fam.services(FullNAT, Backend{Addr: fam.backend(0).Addr, Draining: true})
		lost[0].Waiting = true
		r.host.Addrs, r.host.Away = nil, []netip.Addr{self}
		r.check(r.publish(Update{Host: &r.host, Services: lost}))
		r.wait(sweep.Interval)
		ssh := fam.request(1, "ack").with(func(f *frame) { f.dst = netip.AddrPortFrom(self, 22) })
		for _, f := range []frame{fam.request(1, "syn"), ssh} {
			same(t, "refused meanwhile", r.batch(0, f.bytes())[0] != nil, false)
		}

		backend := fam.backend(0)
		backend.Hop.Ifindex = ifindex + 1
		r.host.Addrs, r.host.Away, r.host.Links = []netip.Addr{self}, nil, []Link{{Ifindex: ifindex + 1, MAC: ourMAC, MTU: 1500}}
		r.check(r.publish(Update{Host: &r.host, Services: fam.services(FullNAT, backend)}))
		r.wait(sweep.Interval)
		r.alive(tcp)
		r.alive(udp)

		r.setHost(func(h *Host) { h.Addrs = nil })
		r.wait(sweep.Interval)
		same(t, "flows, once the address is gone for good", r.flows.Len(), 0)
	})
}
