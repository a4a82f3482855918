package fastpath

import (
	"net/netip"
	"slices"
	"sync"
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

func TestCopiesOfABareACKEstablishNothing(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.serve(ipv4.services(DSR, ipv4.backend(0))...)
	for range 3 {
		r.pass(ipv4.request(0, "ack"))
	}
	same(t, "state", r.stateOf(ipv4.request(0, "ack")), flow.Opening)
	r.pass(ipv4.request(0, "ack").with(func(f *frame) { f.ack += 1000 }))
	same(t, "state, once it goes on", r.stateOf(ipv4.request(0, "ack")), flow.Established)
}

func TestForgedDSRFlowsDenyNoOtherVIP(t *testing.T) {
	const size = 1024
	for name, stride := range map[string]int{"one by one": 1, "many first packets first": size / 2} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, rigOptions{flows: size})
			r.serve(ipv4.onPort(80, DSR, ipv4.backend(0)), ipv4.onPort(81, FullNAT, ipv4.backend(0)), ipv4.onPort(82, DSR, ipv4.backend(0)))
			var pinned []*session // which the hash would not find again
			for n := range 20 {
				pinned = append(pinned, r.dial(ipv4.request(n, "syn").ports(1, 80+n%2*2), DSR))
			}
			draining := ipv4.backend(0)
			draining.Usable, draining.Draining = false, true
			r.serve(ipv4.onPort(80, DSR, draining, ipv4.backend(1)), ipv4.onPort(82, DSR, draining, ipv4.backend(1)))
			flood := func(from int) {
				for first := from; first < from+4*size; first += stride {
					for n := first; n < first+stride; n++ {
						r.pass(ipv4.request(1000+n, "ack"))
					}
					for n := first + stride - 1; n >= first; n-- { // the latest first, since the earliest may have been evicted
						r.pass(ipv4.request(1000+n, "ack").with(func(f *frame) { f.ack++ }))
					}
				}
			}
			flood(0)
			same(t, "the flood has seven eighths of the table", r.flows.Held() >= size*7/8, true)
			same(t, "and much of the rest", r.flows.Held() > size*15/16, stride > 1)

			var others []*session
			for n := range size / 4 {
				others = append(others, r.dial(ipv4.request(n, "syn").ports(2, 81), FullNAT), r.dial(ipv4.request(n, "syn").ports(2, 82), DSR))
			}
			flood(4 * size)
			for _, s := range slices.Concat(others, pinned) {
				s.expect("of a real flow", flow.Established)
			}
		})
	}
}

func TestSilentDSRFlowsStopCounting(t *testing.T) {
	r := newRig(t, rigOptions{flows: 1024})
	s := ipv4.onPort(80, DSR, ipv4.backend(0))
	s.MaxConnections, s.MaxPerSource, s.LeastConnections = 10, 1, true
	r.serve(s)
	var silent []*session
	for n := range 10 {
		silent = append(silent, r.dial(ipv4.request(n, "syn"), DSR))
	}
	r.refuses(ipv4.request(10, "syn"), counters.DropConnectionLimit)

	s.Backends = append(s.Backends, ipv4.backend(1))
	r.serve(s)
	r.wait(50 * time.Second)
	stats := r.serviceStats(s.Key)
	same(t, "open and dormant", [2]uint64{stats.Flows, stats.DormantFlows}, [2]uint64{0, 10})
	for n := range 10 {
		r.dial(ipv4.request(n, "syn").ports(1, 80), DSR)
	}
	same(t, "the first backend's new flows", r.serviceStats(s.Key).Backends[ipv4.backend(0).Addr].Flows, 5)

	r.wait(time.Hour)
	for _, idle := range silent {
		same(t, "an idle flow's backend", r.pass(idle.lose(client, "ack", 1)).dstMAC, ipv4.backend(0).Hop.MAC)
		idle.expect("once it has spoken", flow.Established)
	}
}

func TestAPeerAgreesOnWhichFlowsAreDormant(t *testing.T) {
	b0 := ipv4.backend(0)
	b0.Addr = netip.AddrPortFrom(b0.Addr.Addr(), 80)
	a, from := replicated(t, ipv4.services(DSR, b0)...)
	b, to := replicated(t, ipv4.services(DSR, b0)...)
	busy := a.dial(ipv4.request(0, "syn"), DSR)
	a.dial(ipv4.request(1, "syn"), DSR)
	for second := range 200 {
		a.now += time.Second
		busy.send(client, "ack", 1)
		a.wait(0)
		b.wait(time.Second)
		to.Insert(slices.Collect(from.Changes()))
		if second > 50 {
			if second%70 == 0 {
				to.Insert(slices.Collect(from.Flows()))
			}
			same(t, "open flows on the peer", b.serviceStats(ipv4.key(packet.TCP)).Flows, 1)
		}
	}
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

// resolve asks two questions on each of so many sockets, 500 a second. Every hundredth's second answer is late.
func resolve(r *rig, sockets int, together bool, late time.Duration) {
	type due struct {
		at time.Duration
		conversation
	}
	var waiting []due
	for n := range sockets {
		r.now += 2 * time.Millisecond
		if n%500 == 0 {
			r.wait(0)
		}
		question := ipv4.request(0, "udp").ports(1+n, 80)
		c := conversation{question, r.pass(question).answer("udp")}
		if together {
			r.pass(question)
		}
		same(r, "the first answer goes to", r.pass(c.backend).dst, question.src)
		if !together {
			r.pass(question)
		}
		if n%100 == 0 {
			waiting = append(waiting, due{r.now + late, c})
		} else {
			r.pass(c.backend)
		}
		for ; len(waiting) > 0 && waiting[0].at <= r.now; waiting = waiting[1:] {
			same(r, "a late answer goes to", r.pass(waiting[0].backend).dst, waiting[0].client.src)
		}
	}
}

func TestIdleUDPFlowsGiveUpTheirPortsAndSlots(t *testing.T) {
	for name, c := range map[string]struct {
		ports, flows int
		late         time.Duration
	}{"ports": {1800, 1 << 15, 4 * time.Second}, "slots": {30000, 2048, time.Second / 2}} {
		for _, together := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				r := newRig(t, rigOptions{flows: c.flows})
				r.setHost(func(h *Host) { h.Ports = portRange(3000, c.ports) })
				r.serve(ipv4.services(FullNAT, ipv4.backend(0))...)
				stream := r.connect(ipv4.request(1, "udp"))
				for range 5 {
					r.alive(stream)
				}
				resolve(r, 10_000, together, c.late)
				r.alive(stream) // it is the oldest, and the most missed
			})
		}
	}
}

func TestAPortIsNotGivenAwayWhileAnAnswerIsDue(t *testing.T) {
	r := onePortRig(t, ipv4, FullNAT, true)
	answer := func(delay time.Duration, n int) {
		t.Helper()
		question := ipv4.request(n, "udp")
		reply := r.pass(question).answer("udp")
		r.now += delay
		r.refuses(ipv4.request(n+1, "udp"), counters.DropNoPort)
		same(t, "the answer goes to", r.pass(reply).dst, question.src)
		r.now += 2 * time.Second
	}
	answer(2*time.Second, 0)
	answer(3*time.Second, 2)

	// A flood that gets no answers holds a quick backend's ports only briefly.
	r.now += 2 * time.Minute
	r.pass(r.pass(ipv4.request(4, "udp")).answer("udp"))
	r.now += 2 * time.Second
	for n := range 10 {
		r.pass(ipv4.request(10+n, "udp"))
	}
}

func TestAFlowBeyondItsShareStillAwaitsItsAnswer(t *testing.T) {
	const ports = 32
	r := newRig(t, rigOptions{flows: 1024})
	r.setHost(func(h *Host) { h.Ports = portRange(3000, ports) })
	r.serve(ipv4.services(FullNAT, ipv4.backend(0))...)
	var talks []conversation
	for n := range ports { // all begin before any counts
		question := ipv4.request(0, "udp").ports(1+n, 80)
		talks = append(talks, conversation{question, r.pass(question).answer("udp")})
	}
	for _, c := range talks {
		r.pass(c.backend)
		r.pass(c.client)
	}
	same(t, "assured", r.flows.Held(), ports*15/16)

	r.refuses(ipv4.request(1, "udp"), counters.DropNoPort)
	for _, c := range talks {
		same(t, "the second answer goes to", r.pass(c.backend).dst, c.client.src)
	}
	r.now += 2 * time.Second
	r.pass(ipv4.request(1, "udp"))
}

func TestAQuickBackendMayBeLateOnce(t *testing.T) {
	const ports = 32
	r := newRig(t, rigOptions{flows: 1024})
	r.setHost(func(h *Host) { h.Ports = portRange(3000, ports) })
	r.serve(ipv4.services(FullNAT, ipv4.backend(0))...)
	for n := range ports - 1 {
		r.connect(ipv4.request(n, "udp"))
	}
	question := ipv4.request(100, "udp")
	reply := r.pass(question).answer("udp")
	r.now += 500 * time.Millisecond
	r.refuses(ipv4.request(101, "udp"), counters.DropNoPort)
	same(t, "the answer goes to", r.pass(reply).dst, question.src)
}

func TestIdleFlowsGiveUpTheirPortsWhileMostAwaitASlowBackend(t *testing.T) {
	const ports = 32
	r := newRig(t, rigOptions{flows: 1024})
	r.setHost(func(h *Host) { h.Ports = portRange(3000, ports) })
	r.serve(ipv4.services(FullNAT, ipv4.backend(0))...)
	for n := range ports / 4 {
		reply := r.pass(ipv4.request(n, "udp")).answer("udp")
		r.now += 2 * time.Second
		r.pass(reply)
	}
	r.now += 2 * time.Second
	for n := range ports {
		r.pass(ipv4.request(100+n, "udp"))
	}
	r.refuses(ipv4.request(200, "udp"), counters.DropNoPort)
}

func TestWorkersThatRaceForAnIdlePortRefuseNobody(t *testing.T) {
	const ports, workers, flowsEach = 300, 4, 5000
	r := newRig(t, rigOptions{flows: 512, workers: workers})
	r.setHost(func(h *Host) { h.Ports = portRange(3000, ports) })
	r.serve(ipv4.services(FullNAT, ipv4.backend(0))...)
	for n := range ports {
		r.pass(r.pass(ipv4.request(n, "udp")).answer("udp"))
	}
	r.now += 2 * time.Second

	var racing sync.WaitGroup
	for worker := range workers {
		racing.Go(func() {
			for n := range flowsEach {
				question := ipv4.request(n, "udp").ports(1+worker, 80)
				out, reason := r.verdict(worker, question.bytes())
				if reason != "" {
					t.Errorf("%s was refused: %s", question.src, reason)
					return
				}
				answer, _ := r.verdict(worker, decode(out).answer("udp").bytes())
				if answer == nil || decode(answer).dst != question.src {
					t.Errorf("%s did not get its answer", question.src)
					return
				}
			}
		})
	}
	racing.Wait()
}

func TestABackendThatNeverAnswersIsNotWaitedFor(t *testing.T) {
	r := onePortRig(t, ipv4, FullNAT, true)
	r.pass(ipv4.request(0, "udp"))
	r.wait(6 * time.Second)
	for n := range 10 {
		r.pass(ipv4.request(1+n, "udp"))
	}
}

func TestAFloodOfDatagramsTakesNoStreamsPort(t *testing.T) {
	r := newRig(t, rigOptions{flows: 8192})
	r.setHost(func(h *Host) { h.Ports = portRange(3000, 200) })
	r.serve(ipv4.services(FullNAT, ipv4.backend(0))...)
	var streams []conversation
	for n := range 10 {
		streams = append(streams, r.connect(ipv4.request(n, "udp")))
		for range 5 {
			r.alive(streams[n])
		}
	}
	r.now += 20 * time.Second
	for n := range 5000 {
		r.pass(ipv4.request(100+n, "udp"))
	}
	for _, c := range streams {
		r.alive(c)
	}
}

func TestAPeersDSRFlowsGiveWayToItsNATFlows(t *testing.T) {
	b0 := ipv4.backend(0)
	b0.Addr = netip.AddrPortFrom(b0.Addr.Addr(), 80)
	services := []Service{ipv4.onPort(80, DSR, b0), ipv4.onPort(81, FullNAT, b0)}
	a, from := replicated(t, services...)
	b, to := replicated(t, services...)
	for n := range 3 * MinFlows {
		a.dial(ipv4.request(n, "syn"), DSR)
	}
	to.Insert(slices.Collect(from.Changes()))
	for n := range MinFlows / 2 {
		s := a.dial(ipv4.request(n, "syn").ports(1, 81), FullNAT)
		same(t, "refusals", to.Insert(slices.Collect(from.Changes())), Refusals{})
		s.rig = b
		s.exchange()
	}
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

// Requests come faster than the ports can hold them, once the backend has turned slow.
func TestABackendThatTurnsSlowIsSoonWaitedFor(t *testing.T) {
	for name, c := range map[string]struct {
		clients int
		delay   time.Duration
		settled time.Duration // after which no answer may go astray
	}{
		"two clients":        {2, 800 * time.Millisecond, 0},
		"two patient ones":   {2, 2500 * time.Millisecond, 6 * time.Second},
		"as many as a flood": {1 << 16, 1100 * time.Millisecond, 3 * time.Second},
	} {
		r := newRig(t, rigOptions{flows: 8192})
		r.setHost(func(h *Host) { h.Ports = portRange(3000, 170) })
		r.serve(ipv4.services(FullNAT, ipv4.backend(0))...)
		r.pass(r.pass(ipv4.request(0, "udp")).answer("udp"))
		type due struct {
			at time.Duration
			conversation
		}
		var waiting []due
		answered := 0
		for n, start := 0, r.now; n < 7000; n++ {
			r.now += 2 * time.Millisecond
			question := ipv4.request(n%c.clients, "udp").ports(1+n, 80)
			if out, reason := r.verdict(0, question.bytes()); reason == "" {
				waiting = append(waiting, due{r.now + c.delay, conversation{question, decode(out).answer("udp")}})
			}
			for ; len(waiting) > 0 && waiting[0].at <= r.now; waiting = waiting[1:] {
				out, _ := r.verdict(0, waiting[0].backend.bytes())
				if r.now-start > c.settled {
					same(t, name+": an answer goes to", decode(out).dst, waiting[0].client.src)
					answered++
				}
			}
		}
		same(t, name+": many are answered", answered > 100, true)
	}
}
