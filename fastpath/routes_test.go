package fastpath

import (
	"net/netip"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func TestRoutesMatchALinearSearch(t *testing.T) {
	addrs := rapid.Custom(func(t *rapid.T) netip.Addr {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		b := make([]byte, size)
		for i, fill := 0, byte(0); i < size; i++ { // long runs, so that prefixes nest and touch
			if i%7 == 0 || i == size-1 {
				fill = rapid.SampledFrom([]byte{0, 1, 0x80, 0xff}).Draw(t, "byte")
			}
			b[i] = fill
		}
		addr, _ := netip.AddrFromSlice(b)
		return addr
	})
	prefixes := rapid.Custom(func(t *rapid.T) netip.Prefix {
		addr := addrs.Draw(t, "addr")
		return netip.PrefixFrom(addr, rapid.IntRange(0, addr.BitLen()).Draw(t, "bits")).Masked()
	})
	rapid.Check(t, func(t *rapid.T) {
		var list []Route
		for i, p := range rapid.SliceOfNDistinct(prefixes, 0, 40, rapid.ID).Draw(t, "prefixes") {
			list = append(list, Route{Prefix: p, Gateways: []Hop{{Ifindex: i + 1}}})
		}
		table := newRoutes(list, func(h Hop) (flow.Ref, bool) { return flow.Ref(h.Ifindex), true })
		for _, addr := range rapid.SliceOfN(addrs, 50, 50).Draw(t, "clients") {
			var got, want flow.Ref
			longest := -1
			for i, r := range list {
				if r.Prefix.Contains(addr) && r.Prefix.Bits() > longest {
					want, longest = flow.Ref(i+1), r.Prefix.Bits()
				}
			}
			if found := table.Find(packet.NewEndpoint(0, netip.AddrPortFrom(addr, 0))).gateways; len(found) > 0 {
				got = found[0]
			}
			if got != want {
				t.Fatalf("%s: route %d, want %d", addr, got, want)
			}
		}
	})
}

func TestRepliesFollowTheRouteOrElseTheSender(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := newRig(t, rigOptions{})
		r.serve(fam.services(FullNAT, fam.backend(0))...)
		route := func(gateways ...Hop) {
			r.setHost(func(h *Host) { h.Routes = []Route{{Prefix: fam.everywhere, Gateways: gateways}} })
		}
		first, second, moved := Hop{ifindex, [6]byte{2, 1}}, Hop{ifindex, [6]byte{2, 2}}, [6]byte{2, 3}

		route(first)
		c := r.connect(fam.request(0, "syn"))
		same(t, "with a route", r.pass(c.fromBackend("ack")).dstMAC, first.MAC)
		route(second)
		same(t, "after it changed, with the client silent", r.pass(c.fromBackend("ack")).dstMAC, second.MAC)

		route()
		r.refuses(c.fromBackend("ack"), dropNoNextHop)
		route(first)
		same(t, "after a gap, with the client silent", r.pass(c.fromBackend("ack")).dstMAC, first.MAC)

		route()
		r.refuses(c.fromBackend("ack"), dropNoNextHop)
		r.pass(c.fromClient("ack"))
		same(t, "without one", r.pass(c.fromBackend("ack")).dstMAC, routerMAC)
		r.pass(c.fromClient("ack").with(func(f *frame) { f.srcMAC = moved }))
		same(t, "after the sender moved", r.pass(c.fromBackend("ack")).dstMAC, moved)

		route(second)
		r.wait(sweepInterval)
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
		r.wait(sweepInterval)
		ssh := fam.request(1, "ack").with(func(f *frame) { f.dst = netip.AddrPortFrom(self, 22) })
		for _, f := range []frame{fam.request(1, "syn"), ssh} {
			same(t, "refused meanwhile", r.batch(0, f.bytes())[0] != nil, false)
		}

		backend := fam.backend(0)
		backend.Hop.Ifindex = ifindex + 1
		r.host.Addrs, r.host.Away, r.host.Links = []netip.Addr{self}, nil, []Link{{ifindex + 1, ourMAC, 1500}}
		r.check(r.publish(Update{Host: &r.host, Services: fam.services(FullNAT, backend)}))
		r.wait(sweepInterval)
		r.alive(tcp)
		r.alive(udp)

		r.setHost(func(h *Host) { h.Addrs = nil })
		r.wait(sweepInterval)
		same(t, "flows, once the address is gone for good", r.flows.Len(), 0)
	})
}
