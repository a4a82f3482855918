package fastpath

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

var insideMAC = [6]byte{2, 0, 0, 0, 1, 0}

func whole(addr netip.Addr) Service {
	return Service{Key: Key{Addr: netip.AddrPortFrom(addr, 0)}, Mode: NAT}
}

// floating has the VIP float to the first backend.
func (f family) floating() Service {
	s := whole(f.vip.Addr())
	s.Backends = []Backend{f.backend(0)}
	s.Backends[0].Addr = netip.AddrPortFrom(f.backends.Addr(), 0)
	return s
}

// egress lets sources out from the n-th address after the VIP.
func (f family) egress(n int, sources ...netip.Prefix) Service {
	s := whole(plus(f.vip.Addr(), n))
	s.Egress.Sources = sources
	return s
}

// outbound is a packet from the n-th backend to the first client.
func (f family) outbound(n int, kind string) frame {
	return frame{srcMAC: insideMAC, dstMAC: ourMAC, kind: kind, seq: 1000, src: netip.AddrPortFrom(plus(f.backends.Addr(), n), 50000), dst: netip.AddrPortFrom(f.clients, 443)}
}

func (r *rig) routed(fam family) *rig {
	r.setHost(func(h *Host) {
		h.Routes = []Route{{Prefix: fam.everywhere, Gateways: []Hop{{Ifindex: ifindex, MAC: routerMAC}}}, {Prefix: fam.backends.Masked(), Near: ifindex}}
	})
	return r
}

func gatewayRig(t testing.TB, fam family, services ...Service) *rig {
	r := newRig(t, rigOptions{}).routed(fam)
	r.serve(services...)
	return r
}

// relayed is f as it should leave with other addresses.
func (f frame) relayed(mac [6]byte, from, to netip.Addr) frame {
	f.srcMAC, f.dstMAC, f.ttl, f.src, f.dst = ourMAC, mac, 63, netip.AddrPortFrom(from, f.src.Port()), netip.AddrPortFrom(to, f.dst.Port())
	return f
}

func (r *rig) makes(in, want []byte) {
	r.Helper()
	out, reason := r.verdict(0, in)
	same(r, "drop", reason, "")
	expectFrame(r, out, want)
}

func TestAFloatingAddressIsOneToOneInBothDirections(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		vip, target := fam.vip.Addr(), fam.backends.Addr()
		for first, second := range map[string]string{"syn": "syn ack", "udp": "udp", "ping": "pong"} {
			r := gatewayRig(t, fam, fam.floating())
			in, out := fam.request(1, first), fam.outbound(0, first)
			inside, outside := in.relayed(insideMAC, in.src.Addr(), target), out.relayed(routerMAC, vip, fam.clients)
			r.makes(in.bytes(), inside.bytes())
			r.makes(inside.answer(second).bytes(), inside.answer(second).relayed(routerMAC, vip, in.src.Addr()).bytes())
			r.makes(out.bytes(), outside.bytes())
			r.makes(outside.answer(second).bytes(), outside.answer(second).relayed(insideMAC, fam.clients, target).bytes())
		}
	})
}

func TestOtherProtocolsFloatButDoNotShareAnAddress(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		// The bytes that stood for ports and a checksum stay as they were.
		gre := func(f frame) []byte {
			b := f.bytes()
			copy(b[transportOffset(b):], "GRE here")
			if f.src.Addr().Is6() {
				b[20] = 47
				return b
			}
			sum := uint32(^binary.BigEndian.Uint16(b[24:])) + 47 - packet.UDP
			b[23] = 47
			binary.BigEndian.PutUint16(b[24:], ^uint16(sum+sum>>16))
			return b
		}
		r, in, out := gatewayRig(t, fam, fam.floating(), fam.egress(1, fam.backends.Masked())), fam.request(1, "udp"), fam.outbound(0, "udp")
		r.makes(gre(in), gre(in.relayed(insideMAC, in.src.Addr(), fam.backends.Addr())))
		r.makes(gre(out), gre(out.relayed(routerMAC, fam.vip.Addr(), fam.clients)))
		_, reason := r.verdict(0, gre(fam.outbound(1, "udp")))
		same(t, "by egress", reason, "unsupported")
	})
}

func TestEgressKeepsPortsWhereItCanAndLetsNobodyIn(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := gatewayRig(t, fam, fam.egress(0, fam.backends.Masked()))
		for _, kind := range []string{"syn", "udp"} {
			one, two := r.connect(fam.outbound(0, kind)), r.connect(fam.outbound(1, kind))
			same(t, "the first's source", one.backend.dst, netip.AddrPortFrom(fam.vip.Addr(), 50000))
			same(t, "the second has another port", two.backend.dst != one.backend.dst && two.backend.dst.Addr() == fam.vip.Addr(), true)
			r.alive(one)
			r.alive(two)
			r.refuses(fam.request(5, kind).with(func(f *frame) { f.dst = one.backend.dst }), counters.DropClosedPort)
		}
		id := func(n int) uint16 {
			out := r.batch(0, fam.outbound(n, "ping").bytes())[0]
			return binary.BigEndian.Uint16(out[transportOffset(out)+4:])
		}
		same(t, "two hosts' pings have different ids", id(0) != id(1), true)
	})
}

func TestTheLongestSourceWinsAndThenTheLongestDestination(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		host := func(n int) netip.Prefix { return single(plus(fam.backends.Addr(), n)) }
		choosy, elsewhere := fam.egress(3, host(2), host(0)), fam.egress(4, host(3))
		plain := fam.egress(5, host(2))
		choosy.Egress.Destinations, elsewhere.Egress.Destinations = []netip.Prefix{single(fam.clients)}, []netip.Prefix{single(plus(fam.clients, 1))}
		r := gatewayRig(t, fam, fam.floating(), fam.egress(1, fam.backends.Masked()), fam.egress(2, host(1), host(2)), choosy, elsewhere, plain)
		for n, want := range []int{0, 2, 3, 1, 1} {
			same(t, "source", r.pass(fam.outbound(n, "udp")).src.Addr(), plus(fam.vip.Addr(), want))
		}
	})
}

func TestWhatIsForTheKernelIsNotLetOut(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := gatewayRig(t, fam, fam.egress(1, fam.backends.Masked()))
		r.setHost(func(h *Host) { h.Routes = append(h.Routes, Route{Prefix: single(fam.clients), Near: ifindex + 1}) })
		r.refuses(fam.outbound(1, "udp"), counters.DropClosedPort)
		same(t, "flows", r.flows.Len(), 0)
	})
}

func TestAFlowEndsWhenItsDestinationIsNoLongerListed(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		exit := fam.egress(1, fam.backends.Masked())
		r := gatewayRig(t, fam, exit)
		r.connect(fam.outbound(1, "syn"))
		flowsWith := func(destination netip.Addr) int {
			exit.Egress.Destinations = []netip.Prefix{single(destination)}
			r.serve(exit)
			r.wait(time.Second)
			return r.flows.Len()
		}
		same(t, "while it is", flowsWith(fam.clients), 1)
		same(t, "afterwards", flowsWith(plus(fam.clients, 1)), 0)
	})
}

func TestErrorsAndFragmentsFollowAFlowToTheOutside(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r, out := gatewayRig(t, fam, fam.egress(0, fam.backends.Masked())), longDatagram(fam.outbound(0, "udp"), 200)
		sent, pieces := out.relayed(routerMAC, fam.vip.Addr(), fam.clients), out.pieces(64, 1)
		slices.Reverse(pieces)
		expectDatagram(t, r.batch(0, pieces...), sent)

		told := r.batch(0, fam.about("too big", sent.bytes(), 100).bytes())[0]
		quote := out.with(func(f *frame) { f.ttl = 63 }).bytes()
		same(t, "next hop", [6]byte(told), insideMAC)
		same(t, "the quote", string(told[transportOffset(told)+8:]), string(ipPacket(quote)[:100]))
	})
}

func TestAnEditEndsTheFlowsThatItForbidsAndNoOthers(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		host := func(n int) netip.Prefix { return single(plus(fam.backends.Addr(), n)) }
		exit, vip := fam.egress(1, host(1), host(2), host(3)), fam.services(FullNAT, fam.backend(0))[0]
		r := gatewayRig(t, fam, exit, vip)
		stays, unlisted, barred := r.connect(fam.outbound(1, "syn")), r.connect(fam.outbound(2, "syn")), r.connect(fam.outbound(3, "syn"))
		welcome, banned := r.connect(fam.request(0, "syn")), r.connect(fam.request(1, "syn"))

		exit.Egress.Sources = []netip.Prefix{host(1), host(3)}
		exit.Policy = &Policy{Name: "exit", Firewall: []Rule{{Outbound: true, Sources: []netip.Prefix{host(3)}}, {Outbound: true, Allow: true}}}
		vip.Policy = &Policy{Name: "vip", Firewall: []Rule{{Allow: true, Sources: []netip.Prefix{single(fam.clients)}}}}
		r.serve(exit, vip)
		r.wait(time.Second)
		r.alive(stays)
		r.alive(welcome)
		r.refuses(unlisted.fromBackend("ack"), counters.DropNoFlow)
		r.refuses(barred.fromClient("ack"), counters.DropFirewall)
		r.refuses(banned.fromClient("ack"), counters.DropFirewall)
		same(t, "flows", r.flows.Len(), 2)
		same(t, "the VIP's count", r.serviceStats(vip.Key).Drops["firewall"], 1)

		r.check(r.publish(Update{Removed: []Key{exit.Key}}))
		r.wait(time.Second)
		same(t, "flows, without the address", r.flows.Len(), 1)
	})
}

func TestFlowsOfElasticAddressesAreReplicated(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		services := []Service{fam.floating(), fam.egress(1, fam.backends.Masked())}
		a, from := replicated(t, services...)
		b, to := replicated(t, services...)
		a.routed(fam)
		b.routed(fam)
		for _, first := range []frame{fam.request(0, "syn"), fam.outbound(0, "udp"), fam.outbound(1, "syn"), fam.outbound(2, "syn")} {
			c := a.connect(first)
			same(t, "refusals", to.Insert(slices.Collect(from.Changes())), Refusals{})
			b.alive(c)
		}
	})
}

func TestIdleMappingsLastAsLongAsHostsExpectOfANAT(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		for first, want := range map[string]struct {
			answer string
			lasts  time.Duration
		}{"udp": {"udp", 2 * time.Minute}, "ping": {"pong", time.Minute}} {
			r := gatewayRig(t, fam, fam.floating(), fam.egress(1, fam.backends.Masked()))
			answered, unanswered := fam.outbound(0, first), fam.outbound(1, first)
			answer := answered.relayed(routerMAC, fam.vip.Addr(), fam.clients).answer(want.answer)
			for _, out := range [...]frame{answered, unanswered, answer} {
				_, reason := r.verdict(0, out.bytes())
				same(t, "drop", reason, "")
			}

			r.wait(want.lasts - time.Second)
			same(t, first+" flows just before their time", r.flows.Len(), 2)
			r.wait(2 * time.Second)
			same(t, first+" flows just after it", r.flows.Len(), 0)
		}
	})
}

func TestEgressCountsAsOutward(t *testing.T) {
	exit := ipv4.egress(1, ipv4.backends.Masked())
	r := gatewayRig(t, ipv4, exit)
	r.connect(ipv4.outbound(1, "udp")) // two packets leave, and one comes back
	stats := r.serviceStats(exit.Key)
	same(t, "packets in and out", [2]uint64{stats.PacketsIn, stats.PacketsOut}, [2]uint64{1, 2})
}

func TestASourceOfEgressMustComeByItsRoute(t *testing.T) {
	r := gatewayRig(t, ipv4, ipv4.egress(1, ipv4.backends.Masked()))
	r.setHost(func(h *Host) {
		h.Links = append(h.Links, Link{Ifindex: ifindex + 1, MAC: ourMAC, MTU: 1500})
		h.Routes = []Route{h.Routes[0], {Prefix: ipv4.backends.Masked(), Near: ifindex + 1}}
	})
	r.refuses(ipv4.outbound(1, "udp"), counters.DropBadSource)
}
