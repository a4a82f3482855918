package fastpath

import (
	"net/netip"
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/engine"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// onPort returns the VIP's TCP service on another port.
func (f family) onPort(port uint16, mode Mode, backends ...Backend) Service {
	return Service{Key: Key{Addr: netip.AddrPortFrom(f.vip.Addr(), port), Protocol: packet.TCP}, Mode: mode, Backends: backends}
}

func (f frame) ports(src, dst int) frame {
	f.src, f.dst = netip.AddrPortFrom(f.src.Addr(), uint16(src)), netip.AddrPortFrom(f.dst.Addr(), uint16(dst))
	return f
}

// stranger is the SYN of a client in a network of its own.
func (f family) stranger(n int) frame {
	request := f.request(n, "syn")
	if addr := request.src.Addr().As16(); request.src.Addr().Is6() {
		addr[6], addr[7] = byte(n>>8)|0x80, byte(n)
		request.src = netip.AddrPortFrom(netip.AddrFrom16(addr), request.src.Port())
	}
	return request
}

// connectUntilRefused returns how many flows were opened, and the reason why the next was not.
func (r *rig) connectUntilRefused(first func(n int) frame) (opened int, reason string) {
	r.Helper()
	for ; ; opened++ {
		out, reason := r.verdict(0, first(opened).bytes())
		if reason != "" {
			same(r, "the client is told", out != nil && decode(out).dst == first(opened).src, true)
			return opened, reason
		}
		r.connect(first(opened))
	}
}

func (r *rig) explain(f frame) Explanation {
	explainer, err := engine.NewExplainer(r.engines)
	r.check(err)
	p := packet.Packet{Frame: f.bytes()}
	p.Parse(packet.NewMAC(ourMAC))
	return explainer.Explain(p.Tuple, r.now)
}

func TestOneSourceCannotTakeAllPorts(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		const ports = 800
		r := newRig(t, rigOptions{flows: 8192})
		r.setHost(func(h *Host) { h.Ports = portRange(3000, ports) })
		r.serve(fam.onPort(80, FullNAT, fam.backend(0)), fam.onPort(81, FullNAT, fam.backend(0)))
		hog := func(n int) frame { return fam.request(0, "syn").ports(1+n, 80+n%2) }

		opened, reason := r.connectUntilRefused(hog)
		same(t, "the source's share", opened, ports*7/8)
		same(t, "reason", reason, "no_source_port")
		x := r.explain(hog(opened))
		same(t, "explanation", [2]string{x.Drop, x.Share}, [2]string{"no_source_port", "source"})
		same(t, "pressure", r.table().Pressures(r.now)[0].NoPorts, true)
		for n := 1; n <= 40; n++ { // under IPv6, in the same /64
			r.connect(fam.request(n, "syn").ports(1, 80+n%2))
		}

		r.serve(fam.onPort(80, FullNAT, fam.backend(0), fam.backend(1)))
		passedOver := false
		for n := range 20 {
			syn := fam.request(0, "syn").ports(5000+n, 80)
			passedOver = passedOver || r.explain(syn).PassedOver
			same(t, "the backend that has ports", r.connect(syn).backend.src, fam.backend(1).Addr)
		}
		same(t, "explained", passedOver, true)
		r.now += 11 * time.Second
		same(t, "pressures, later", len(r.table().Pressures(r.now)), 0)
	})
}

func TestOneNetworkCannotTakeAllPorts(t *testing.T) {
	fam, r := families[1], newRig(t, rigOptions{flows: 8192})
	r.setHost(func(h *Host) { h.Ports = portRange(3000, 800) })
	r.serve(fam.onPort(80, FullNAT, fam.backend(0)))
	opened, _ := r.connectUntilRefused(func(n int) frame { return fam.request(n, "syn") })
	same(t, "the share of a /64", opened, 750)
	r.connect(fam.stranger(1))
}

func TestHeldBackHandshakesGainASourceLittle(t *testing.T) {
	const ports = 800
	r := newRig(t, rigOptions{flows: 8192})
	r.setHost(func(h *Host) { h.Ports = portRange(3000, ports) })
	r.serve(ipv4.onPort(80, FullNAT, ipv4.backend(0)))
	var talks []conversation
	for n := range 3 * ports {
		syn := ipv4.request(0, "syn").ports(1+n, 80)
		talks = append(talks, conversation{syn, r.pass(syn).answer("")})
		r.pass(talks[n].fromBackend("syn ack").with(func(f *frame) { f.seq-- }))
	}
	for _, c := range talks {
		r.batch(0, c.fromClient("ack").bytes())
	}
	same(t, "established", r.flows.Held(), ports*15/16)
	r.connect(ipv4.request(1, "syn"))
}

func TestNoSourceAndNoVIPTakesAllSlots(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		const size = 1024
		r := newRig(t, rigOptions{flows: size})
		for port := range uint16(50) {
			r.serve(fam.onPort(80+port, FullNAT, fam.backend(int(port))))
		}
		expect := func(want int, share string, first func(int) frame) {
			t.Helper()
			opened, reason := r.connectUntilRefused(first)
			x := r.explain(first(opened))
			same(t, "refusal", [3]string{reason, x.Drop, x.Share}, [3]string{"table_full", "table_full", share})
			same(t, "opened", opened, want)
		}
		expect(size*7/8, "source", func(n int) frame { return fam.request(0, "syn").ports(1+n, 80) })
		expect(0, "source", func(n int) frame { return fam.request(0, "syn").ports(1+n, 99) })
		expect(size/16, "vip", func(n int) frame { return fam.stranger(1 + n) })
		expect(size/32, "vip", func(n int) frame { return fam.stranger(1000+n).ports(1, 81) })
		expect(size/32, "", func(n int) frame { return fam.stranger(2000+n).ports(1, 82+n) })
		same(t, "pressure", r.serviceStats(fam.key(packet.TCP)).Pressure.NoSlots, true)
	})
}

func TestASourceLimitIsHard(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := newRig(t, rigOptions{flows: 1024})
		s, other := fam.onPort(80, FullNAT, fam.backend(0)), fam.onPort(81, FullNAT, fam.backend(0))
		r.serve(s, other)
		syn := func(n int) frame { return fam.request(0, "syn").ports(1+n, 80) }
		earlier := r.connect(syn(100))
		s.MaxPerSource, other.MaxPerSource = 3, 3
		r.serve(s, other)
		r.wait(time.Second)

		late := conversation{syn(101), r.pass(syn(101)).answer("")}
		r.pass(late.fromBackend("syn ack").with(func(f *frame) { f.seq-- }))
		opened, reason := r.connectUntilRefused(syn)
		same(t, "opened", opened, 2)
		same(t, "reason", reason, "source_limit")
		r.refuses(late.fromClient("ack"), counters.DropSourceLimit)
		same(t, "counted", r.serviceStats(s.Key).Drops["source_limit"], 2)
		r.connect(fam.stranger(1))
		r.connect(syn(0).ports(1, 81))

		r.restart()
		r.setHost(func(*Host) {})
		r.serve(s, other)
		r.refuses(syn(50), counters.DropSourceLimit)
		r.pass(earlier.fromClient("rst"))
		r.connect(syn(50))
	})
}

func TestASourceLimitIsHardWithoutNAT(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := newRig(t, rigOptions{flows: 1024})
		services := fam.services(DSR, fam.backend(0))
		services[0].MaxPerSource, services[1].MaxPerSource = 3, 3
		r.serve(services...)
		from := func(port int, kind string) frame { return fam.request(0, kind).ports(port, 80) }
		ack := func(port int) frame { return from(port, "ack").with(func(f *frame) { f.seq, f.ack = 1001, 5001 }) }
		for port := 1; port <= 4; port++ { // all begin before any counts
			r.pass(from(port, "syn"))
			r.pass(from(port, "udp"))
		}
		for port := 1; port <= 3; port++ {
			r.pass(ack(port))
			r.pass(from(port, "udp"))
		}
		r.refuses(from(4, "udp"), counters.DropSourceLimit)
		r.refuses(ack(4), counters.DropSourceLimit)
		r.refuses(ack(4).with(func(f *frame) { f.payload = "a request that was on its way" }), counters.DropSourceLimit)

		// A connection that began through another appliance has been admitted there.
		r.pass(ack(5))
		r.pass(ack(5).with(func(f *frame) { f.ack++ }))
		same(t, "its state", r.stateOf(ack(5)), flow.Established)
	})
}

func TestAResetThatIsUndoneLiftsNoLimit(t *testing.T) {
	r := newRig(t, rigOptions{flows: 1024})
	s := ipv4.onPort(80, FullNAT, ipv4.backend(0))
	s.MaxPerSource = 2
	r.serve(s)
	var talks []conversation
	for n := range 50 {
		talks = append(talks, r.connect(ipv4.request(0, "syn").ports(1+n, 80)))
		r.batch(0, talks[n].fromClient("rst").with(func(f *frame) { f.ttl = 1 }).bytes())
		same(t, "the state after a reset with no hop left", r.stateOf(talks[n].client), flow.Established)
		r.pass(talks[n].fromClient("rst").with(func(f *frame) { f.ttl = 2 }))
	}
	for _, c := range talks {
		r.batch(0, c.fromClient("ack").bytes())
	}
	same(t, "flows", r.flows.Len(), 2)
}

func TestARefusedClientsRequestIsNotForwarded(t *testing.T) {
	r := newRig(t, rigOptions{flows: 1024})
	s := ipv4.onPort(80, FullNAT, ipv4.backend(0))
	s.MaxPerSource = 1
	r.serve(s)
	syn := ipv4.request(0, "syn").ports(2, 80)
	c := conversation{syn, r.pass(syn).answer("")}
	r.pass(c.fromBackend("syn ack").with(func(f *frame) { f.seq-- }))
	r.connect(syn.ports(1, 80))
	out := r.batch(0, c.fromClient("ack").bytes(), c.fromClient("ack").with(func(f *frame) { f.payload = "POST" }).bytes())
	same(t, "the client is reset", tcpOf(out[0]).RST, true)
	same(t, "its request reaches the backend", out[1] != nil && decode(out[1]).dst == ipv4.backend(0).Addr, false)
}

func TestASourceLimitHoldsAmongManySources(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		const sources = 7000
		r := newRig(t, rigOptions{flows: 8192})
		s := fam.onPort(80, FullNAT, fam.backend(0), fam.backend(1))
		s.MaxPerSource = 1
		r.serve(s)
		for n := range sources {
			r.connect(fam.stranger(n))
		}
		over := 0
		for n := range sources {
			if _, reason := r.verdict(0, fam.stranger(n).ports(1, 80).bytes()); reason == "" {
				over++
			}
		}
		same(t, "sources admitted beyond their limit", over, 0)
	})
}

func TestOnlyTheShortPortsCountTowardsASourcesShareOfThem(t *testing.T) {
	r := newRig(t, rigOptions{flows: 8192})
	r.setHost(func(h *Host) { h.Ports = portRange(3000, 512) })
	r.serve(append(ipv4.services(FullNAT, ipv4.backend(0)), ipv4.onPort(81, FullNAT, ipv4.backend(1)))...)
	r.connectUntilRefused(func(n int) frame { return ipv4.request(0, "syn").ports(1+n, 80) })
	for n := range 100 {
		r.connect(ipv4.request(1, "udp").ports(1+n, 80))
		r.connect(ipv4.request(1, "syn").ports(1+n, 81))
	}
	r.connect(ipv4.request(1, "syn"))
}
