package fastpath

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/datapath"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// This runs the real program over the table that the Go engine writes.
func TestSteeringTakesExactlyWhatIsOurs(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := newRig(t, rigOptions{flows: 1000, mapped: true})
		steering, err := bpf.NewSteering(r.maps, 0, 7)
		r.check(err)
		t.Cleanup(func() { r.check(steering.Close()) })
		claims := datapath.NewClaims(r.maps)
		apply := func(u Update) {
			old := r.table()
			r.check(r.publish(u))
			r.check(claims.Follow(old, r.table(), u))
		}

		var taken uint64
		expect := func(what string, b []byte, ours bool) {
			t.Helper()
			const drop, pass = 1, 2 // with no socket, what is ours is dropped
			verdict, err := steering.Program().Run(&ebpf.RunOptions{Data: b})
			r.check(err)
			same(t, what, verdict, map[bool]uint32{true: drop, false: pass}[ours])
			if ours {
				taken++
			}
		}
		to := func(addr netip.Addr, port uint16, kind string) []byte {
			return fam.request(0, kind).with(func(f *frame) { f.dst = netip.AddrPortFrom(addr, port) }).bytes()
		}
		vip, self, snat := fam.vip.Addr(), fam.self.Addr(), plus(fam.self.Addr(), 1)
		onHost := Service{Key: Key{Addr: netip.AddrPortFrom(self, 443), Protocol: packet.TCP}, Backends: []Backend{fam.backend(0)}}

		expect("a VIP before it is served", to(vip, 80, "syn"), false)
		r.host.SNAT = []netip.Addr{snat}
		apply(Update{Services: append(fam.services(FullNAT, fam.backend(0)), onHost), Host: &r.host})
		expect("a VIP's port", to(vip, 80, "syn"), true)
		expect("a VIP's other ports", to(vip, 22, "syn"), true)
		expect("a ping to a VIP", to(vip, 0, "ping"), true)
		expect("a ping to a SNAT address", to(snat, 0, "ping"), true)
		expect("a service's port on the host", to(self, 443, "syn"), true)
		expect("its number on UDP", to(self, 443, "udp"), false)
		expect("SSH to the host", to(self, 22, "syn"), false)
		expect("a ping to the host", to(self, 0, "ping"), false)
		expect("another host", to(plus(vip, 1), 80, "syn"), false)
		expect("another EtherType", edit(to(vip, 80, "syn"), func(b []byte) { b[12], b[13] = 0x88, 0x09 }), false)
		if vip.Is6() {
			expect("a solicitation to a VIP", edit(to(vip, 0, "ping"), func(b []byte) { b[54] = 135 }), false)
		} else {
			expect("a later fragment that looks like the port", edit(to(self, 443, "syn"), func(b []byte) { b[21] = 1 }), false)
		}

		tagged := func(b []byte, vlan byte) []byte { return slices.Insert(b, 12, 0x81, 0, 0xe0, vlan) }
		expect("a VIP on our VLAN", tagged(to(vip, 80, "syn"), 7), true)
		expect("a VIP on another", tagged(to(vip, 80, "syn"), 8), false)
		for port, ours := range map[uint16]bool{443: true, 22: false} {
			request := fam.request(0, "ack").with(func(f *frame) { f.dst = netip.AddrPortFrom(self, port) })
			pieces := longDatagram(request, 100).pieces(64, byte(port))
			expect("a fragment for the host that overtakes its first", pieces[1], false)
			expect("its first", pieces[0], ours)
			expect("one that follows", pieces[1], ours)
			expect("an error about an answer", fam.about("too big", request.answer("ack").bytes(), 100).bytes(), ours)
			expect("an error about its tunnel", fam.about("too big", fam.tunnelled(GRE, request.bytes()), 200).bytes(), ours)
		}

		var replies []frame
		for n := range 900 {
			reply := r.pass(fam.request(n, "syn")).answer("syn ack")
			replies = append(replies, reply)
			expect("a reply", reply.with(func(f *frame) { f.options = n%2 == 0 }).bytes(), true)
			expect("an error about its request", fam.about("too big", reply.answer("ack").bytes(), 100).bytes(), true)
			expect("its ports on UDP", reply.with(func(f *frame) { f.kind = "udp" }).bytes(), false)
			expect("its ports from another machine", reply.with(func(f *frame) { f.src = netip.AddrPortFrom(plus(f.src.Addr(), 1), 8080) }).bytes(), false)
			expect("the answer to a probe", reply.with(func(f *frame) { f.dst = netip.AddrPortFrom(self, uint16(40000+n)) }).bytes(), false)
		}
		r.wait(time.Minute)
		for _, reply := range replies {
			expect("a reply after its flow has ended", reply.bytes(), false)
		}

		apply(Update{Removed: []Key{fam.key(packet.UDP)}})
		expect("an address with one service left", to(vip, 80, "udp"), true)
		r.host.Addrs, r.host.SNAT = []netip.Addr{self, vip}, nil
		apply(Update{Host: &r.host})
		expect("a VIP that the host has gained", to(vip, 80, "syn"), true)
		expect("SSH to it", to(vip, 22, "syn"), false)
		expect("a SNAT address that was given up", to(snat, 0, "ping"), false)
		apply(Update{Removed: []Key{fam.key(packet.TCP), onHost.Key}})
		expect("a VIP after it is removed", to(vip, 80, "syn"), false)
		left, err := r.maps.Claims()
		r.check(err)
		same(t, "claims", len(left), 0)

		exit, inside := fam.egress(5, fam.backends.Masked()), fam.outbound(1, "syn")
		exit.Egress.Destinations = []netip.Prefix{netip.PrefixFrom(fam.clients, 24).Masked(), fam.self}
		towards := func(addr netip.Addr) []byte {
			return inside.with(func(f *frame) { f.dst = netip.AddrPortFrom(addr, 22) }).bytes()
		}
		apply(Update{Services: []Service{exit}})
		expect("a source of egress", inside.bytes(), true)
		expect("its ping", fam.outbound(1, "ping").bytes(), true)
		expect("another source", inside.with(func(f *frame) { f.src = netip.AddrPortFrom(plus(fam.clients, 9), 9) }).bytes(), false)
		expect("another destination", towards(map[bool]netip.Addr{true: netip.MustParseAddr("203.0.113.9"), false: netip.MustParseAddr("3fff::9")}[vip.Is4()]), false)
		expect("its SSH to the host", towards(self), false)
		apply(Update{Removed: []Key{exit.Key}})
		expect("a source after its rule is gone", inside.bytes(), false)

		counted, err := r.maps.NoSocket()
		r.check(err)
		same(t, "packets without a socket", counted, taken)
	})
}
