package fastpath

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func natSession(t *testing.T, fam family) *session {
	r := newRig(t, rigOptions{})
	r.serve(fam.services(FullNAT, fam.backend(0))...)
	s := r.dial(fam.request(0, "syn"), FullNAT)
	s.exchange()
	return s
}

func eachSide(t *testing.T, f func(t *testing.T, from, to flow.Side)) {
	t.Run("from the client", func(t *testing.T) { f(t, client, backend) })
	t.Run("from the backend", func(t *testing.T) { f(t, backend, client) })
}

func TestAStraySegmentChangesNothing(t *testing.T) {
	const far, minus = 1 << 30, 1<<32 - 1
	eachSide(t, func(t *testing.T, from, to flow.Side) {
		for name, stray := range map[string]func(*session){
			"a reset far off":            func(s *session) { s.forge(from, "rst", far, 0) },
			"a reset in the window":      func(s *session) { s.forge(from, "rst ack", 1, 0) },
			"a reset just before it":     func(s *session) { s.forge(from, "rst", minus, 0) },
			"a reset with number zero":   func(s *session) { s.forge(from, "rst", -s.ends[from].seq, 0) },
			"a FIN far off":              func(s *session) { s.forge(from, "fin ack", far, far) },
			"a FIN in the window":        func(s *session) { s.forge(from, "fin ack", 1000, 0) },
			"a FIN that looks acked":     func(s *session) { s.forge(from, "fin ack", minus, 0); s.send(to, "ack", 0) },
			"a FIN with a wrong ACK":     func(s *session) { s.forge(from, "fin ack", 0, far) },
			"a FIN that acks the unsent": func(s *session) { s.forge(from, "fin ack", 0, 1000) },
			"a FIN without an ACK":       func(s *session) { s.forge(from, "fin", 0, 0) },
			"a reset, then a SYN":        func(s *session) { s.forge(from, "rst", far, 0); s.forge(from, "syn", far, 0) },
			"a SYN-ACK":                  func(s *session) { s.forge(from, "syn ack", far, 0) },
			"a reset that was prepared": func(s *session) {
				s.forge(from, "ack", far, far)
				s.forge(from, "ack", far+1, far+1)
				s.forge(from, "rst", far+1, 0)
			},
			"a corrupt FIN": func(s *session) {
				s.batch(0, edit(s.ends[from].with(func(f *frame) { f.kind = "fin ack" }).bytes(), func(b []byte) { b[50] ^= 1 }))
			},
			"thousands": func(s *session) { s.spray(from, rand.New(rand.NewPCG(1, 2)), 5000) },
		} {
			t.Run(name, func(t *testing.T) {
				s := natSession(t, ipv4)
				stray(s)
				s.expect("at once", flow.Established)
				s.wait(time.Hour)
				for n := range 3 * MinFlows {
					s.pass(ipv4.request(100+n, "syn"))
				}
				s.expect("after an hour and a flood", flow.Established)
				s.send(from, "rst", 0)
				s.expect("after a real reset", flow.Reset)
			})
		}
	})
}

func TestRealEndsAreSeen(t *testing.T) {
	eachSide(t, func(t *testing.T, from, to flow.Side) {
		for name, c := range map[string]struct {
			end  func(*session)
			want flow.State
		}{
			"a reset after data in flight": {func(s *session) { s.send(from, "ack", 500); s.send(from, "rst", 0) }, flow.Reset},
			"a reset after much data in flight": {func(s *session) {
				for range 500 {
					s.send(from, "ack", 1000)
				}
				s.send(from, "rst", 0)
			}, flow.Reset},
			"a reset that crosses an ACK": {func(s *session) {
				s.send(from, "ack", 500)
				ack := s.lose(to, "ack", 0)
				s.send(from, "ack", 500)
				s.send(from, "rst", 0)
				s.forward(ack)
			}, flow.Reset},
			"a reset that overtakes its sender's data": {func(s *session) {
				early := s.lose(from, "ack", 500)
				s.send(from, "ack", 500)
				s.send(from, "rst", 0)
				s.forward(early)
			}, flow.Reset},
			"a reset from an end that has forgotten all": {func(s *session) {
				s.send(from, "ack", 500)
				s.forge(from, "rst", 1<<32-500, 0) // the other's data has not acknowledged those
			}, flow.Reset},
			"a reset with its FIN's number": {func(s *session) {
				s.send(from, "fin ack", 0)
				s.send(to, "ack", 0)
				s.forge(from, "rst", 1<<32-1, 0)
			}, flow.Reset},
			"a FIN that overtakes data": {func(s *session) {
				data := s.lose(from, "ack", 500)
				s.forward(s.lose(from, "fin ack", 0))
				s.send(to, "ack", 0)
				s.expect("while the gap is open", flow.Established)
				s.forward(data)
				s.ends[to].ack = s.ends[from].seq
				s.send(to, "ack", 0)
			}, flow.HalfClosed},
			"a FIN that its sender's next ACK overtakes": {func(s *session) {
				fin := s.lose(from, "fin ack", 0)
				s.forward(s.lose(from, "ack", 0))
				s.forward(fin)
			}, flow.FinSent},
			"a FIN after a stray in the window": {func(s *session) {
				s.forge(from, "ack", 5000, 0)
				s.send(from, "fin ack", 0)
				s.send(to, "ack", 0)
			}, flow.HalfClosed},
			"two FINs that overtake data": {func(s *session) {
				for _, side := range []flow.Side{from, to} {
					data := s.lose(side, "ack", 500)
					s.send(side, "fin ack", 0)
					s.forward(data)
					s.send(side^1, "ack", 0)
				}
			}, flow.Closed},
			"a reset after megabytes": {func(s *session) {
				for range 50 {
					s.send(from, "ack", 1<<19)
					s.send(to, "ack", 0)
				}
				s.send(from, "rst", 0)
			}, flow.Reset},
			"a reset after a gigabyte has passed elsewhere": {func(s *session) {
				s.lose(from, "ack", 1<<30)
				s.ends[to].ack = s.ends[from].seq
				s.exchange()
				s.send(from, "rst", 0)
			}, flow.Reset},
		} {
			t.Run(name, func(t *testing.T) {
				s := natSession(t, ipv4)
				c.end(s)
				s.expect("in the end", c.want)
			})
		}
	})
}

func TestGoodTrafficUndoesAnEndThatTheReceiverHasNotTaken(t *testing.T) {
	eachSide(t, func(t *testing.T, from, to flow.Side) {
		s := natSession(t, ipv4)
		s.forge(from, "fin ack", 0, 0)
		s.expect("after a FIN with the right numbers", flow.FinSent)
		s.send(from, "ack", 10)
		s.expect("after more data", flow.Established)

		s.forge(from, "rst", 0, 0)
		s.expect("after a reset with the right number", flow.Reset)
		s.ends[to].ack -= 10 // the data has been lost
		s.forward(s.lose(to, "ack", 0))
		s.forward(s.lose(to, "ack", 0))
		s.expect("after a challenge ACK", flow.Established)

		s.forge(from, "fin ack", 99, 0)
		s.send(from, "ack", 100)
		s.send(to, "ack", 0)
		s.expect("once data has taken a FIN's place", flow.Established)
	})
}

func TestANewConnectionOnTheTuplesOfADeadOneIsFollowed(t *testing.T) {
	s := natSession(t, ipv4)
	s.send(client, "fin ack", 0)
	s.ends[client].seq, s.ends[backend].seq = 0x20000000, 0x70000000
	s.send(client, "syn", 0)
	s.expect("until the backend answers", flow.FinSent)
	s.send(backend, "syn ack", 0)
	s.send(client, "ack", 0)
	s.expect("after the handshake", flow.Established)
	s.send(backend, "rst", 0)
	s.expect("after its reset", flow.Reset)
}

func TestStraysDoNotSpoilAHandshake(t *testing.T) {
	eachSide(t, func(t *testing.T, from, _ flow.Side) {
		r := newRig(t, rigOptions{})
		r.serve(ipv4.services(FullNAT, ipv4.backend(0))...)
		syn := ipv4.request(0, "syn")
		s := &session{rig: r}
		s.ends[backend] = r.pass(syn).answer("").with(func(f *frame) { f.seq, f.ack = 0x40000000, syn.seq+1 })
		s.ends[client] = syn.with(func(f *frame) { f.seq++ })
		strays := func() {
			for _, kind := range []string{"rst ack", "fin ack", "ack", "syn", "syn ack"} {
				s.forge(from, kind, 1<<30, 1<<29)
			}
		}
		strays()
		s.send(backend, "syn ack", 0)
		strays()
		s.expect("before the client's ACK", flow.Accepted)
		s.send(client, "ack", 0)
		s.expect("after it", flow.Established)
	})
}

func TestStraySYNsMoveNoConnectionOffADrainingBackend(t *testing.T) {
	s := natSession(t, ipv4)
	draining := ipv4.backend(0)
	draining.Usable, draining.Draining = false, true
	s.serve(ipv4.services(FullNAT, draining, ipv4.backend(1))...)
	for range 5 { // the backend sends a challenge ACK at most twice a second
		for range 10 {
			s.forge(client, "syn", 1<<30, 0)
		}
		s.now += time.Second
		s.forge(client, "syn", 1<<30, 0)
		s.send(backend, "ack", 0)
	}
	same(t, "backend", s.pass(s.lose(client, "ack", 1)).dst, draining.Addr)
}

func TestStraysEndNoConnectionWithoutNAT(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.serve(ipv4.services(DSR, ipv4.backend(0))...)
	s := r.dial(ipv4.request(0, "syn"), DSR)
	s.spray(client, rand.New(rand.NewPCG(1, 2)), 1000)
	s.forge(client, "fin ack", 1<<30, 0)
	s.forge(client, "fin ack", 1<<30, 0)
	s.expect("after strays", flow.Established)

	s.ends[client].ack += 1 << 30 // a download has passed another appliance
	s.send(client, "fin ack", 0)
	s.ends[client].ack++
	s.send(client, "ack", 0)
	s.expect("after its real close", flow.Leaving)
}

func TestAFINOutOfOrderIsSeenWithoutNAT(t *testing.T) {
	for name, end := range map[string]func(*session){
		"before its data": func(s *session) {
			data := s.lose(client, "ack", 500)
			s.send(client, "fin ack", 0)
			s.expect("while the gap is open", flow.Established)
			s.forward(data)
		},
		"after a stray in the window": func(s *session) {
			s.forge(client, "ack", 5000, 0)
			s.send(client, "fin ack", 0)
			s.expect("while the FIN may be the stray", flow.Established)
			s.send(client, "ack", 0)
		},
	} {
		r := newRig(t, rigOptions{})
		r.serve(ipv4.services(DSR, ipv4.backend(0))...)
		s := r.dial(ipv4.request(0, "syn"), DSR)
		end(s)
		s.expect("with a FIN "+name, flow.Leaving)
	}
}

func TestNumbersOutlastARestartAndReachThePeer(t *testing.T) {
	services := ipv4.services(FullNAT, ipv4.backend(0))
	a, from := replicated(t, services...)
	b, to := replicated(t, services...)
	s := a.dial(ipv4.request(0, "syn"), FullNAT)
	to.Insert(slices.Collect(from.Changes()))
	s.exchange() // within the same tick
	a.wait(2 * time.Second)
	b.now = a.now
	to.Insert(slices.Collect(from.Changes()))

	a.restart()
	for _, s.rig = range []*rig{a, b} {
		s.forge(client, "rst", 1, 0)
		s.forge(client, "rst", 1<<32-200, 0) // which was right before the exchange
		s.expect("after strays", flow.Established)
		s.forge(client, "rst", 0, 0)
		s.expect("after a real reset", flow.Reset)
	}
}

func TestAFlowWithoutNumbersLearnsThemFromBothEnds(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*session)
		want flow.State
	}{
		"traffic, and a reset": {func(s *session) { s.exchange(); s.send(client, "rst", 0) }, flow.Reset},
		"a backend's reset":    {func(s *session) { s.send(client, "ack", 9); s.send(backend, "rst", 0) }, flow.Reset},
		"a close": {func(s *session) {
			s.send(backend, "fin ack", 0)
			s.send(client, "fin ack", 0)
			s.send(backend, "ack", 0)
		}, flow.Closed},
	} {
		services := ipv4.services(FullNAT, ipv4.backend(0))
		a, from := replicated(t, services...)
		b, to := replicated(t, services...)
		s := a.dial(ipv4.request(0, "syn"), FullNAT)
		flows := slices.Collect(from.Flows())
		flows[0].HasNumbers = false
		to.Insert(flows)

		s.rig = b
		s.forge(client, "ack", 5-s.ends[client].seq, 5-s.ends[client].ack)
		s.forge(client, "rst", 5-s.ends[client].seq, 0)
		s.forge(client, "rst", -s.ends[client].seq, 0)
		s.expect("after strays", flow.Established)
		c.end(s)
		s.expect("after "+name, c.want)
	}
}

func TestAStalledPeersDataDoesNotReopenAClosedFlow(t *testing.T) {
	services := ipv4.services(FullNAT, ipv4.backend(0))
	thawed, from := replicated(t, services...)
	successor, to := replicated(t, services...)
	s := thawed.dial(ipv4.request(0, "syn"), FullNAT)
	to.Insert(slices.Collect(from.Changes()))
	stale := s.lose(client, "ack", 10)

	s.rig = successor
	s.forward(stale)
	s.send(client, "fin ack", 0)
	s.send(backend, "fin ack", 0)
	s.send(client, "ack", 0)
	thawed.now += 10 * time.Second
	successor.now = thawed.now
	thawed.pass(stale)
	to.Insert(slices.Collect(from.Flows()))
	s.expect("on the successor", flow.Closed)
}

func TestALastACKAndTheNextSYNMayShareABatch(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.serve(ipv4.services(FullNAT, ipv4.backend(0))...)
	c := r.connect(ipv4.request(0, "syn"))
	r.pass(c.fromClient("fin ack"))
	r.pass(c.fromBackend("fin ack").with(func(f *frame) { f.ack++ }))
	last := c.fromClient("ack").with(func(f *frame) { f.seq++; f.ack++ })
	syn := c.client.with(func(f *frame) { f.seq = 1 << 29 })
	out := r.batch(0, last.bytes(), syn.bytes())
	b := decode(out[1]).answer("syn ack").with(func(f *frame) { f.seq, f.ack = 1<<30, 1<<29+1 })
	r.pass(b)
	data := syn.with(func(f *frame) { f.kind, f.seq, f.ack, f.payload = "ack", 1<<29+1, 1<<30+1, "x" })
	r.pass(data)
	r.pass(b.with(func(f *frame) { f.kind, f.seq, f.ack, f.payload = "ack", f.seq+1, f.ack+1, "y" }))
	r.wait(70 * time.Second)
	r.pass(data.with(func(f *frame) { f.seq++; f.ack++ }))
}

func TestAnOldSegmentMayCrossTheNextSYN(t *testing.T) {
	s := natSession(t, ipv4)
	s.send(backend, "fin ack", 0)
	s.send(client, "ack", 0)
	old := s.lose(client, "ack", 0) // the client's FIN passes elsewhere
	s.ends[client].seq, s.ends[backend].seq = 0x20000000, 0x70000000
	s.send(client, "syn", 0)
	s.forward(old)
	s.send(backend, "syn ack", 0)
	s.send(client, "ack", 0)
	s.exchange()
	s.exchange()
	s.expect("of the new connection", flow.Established)
}

func TestARetransmissionMayLieMegabytesBehind(t *testing.T) {
	for _, retransmit := range []bool{false, true} {
		s := natSession(t, ipv4)
		const step = 1000
		for range 2000 {
			s.forward(s.lose(backend, "ack", step))
		}
		if retransmit {
			s.forward(s.ends[backend].with(func(f *frame) { f.kind, f.seq, f.payload = "ack", s.ends[client].ack, "x" }))
		}
		doubted := 0
		for range 5000 {
			s.forward(s.lose(backend, "ack", step))
			if s.onlyFlow().Status&0xf000 != 0 {
				doubted++
			}
			s.ends[client].ack += step
			s.forward(s.lose(client, "ack", 0))
		}
		s.forward(s.lose(backend, "fin ack", 0))
		for range 2000 {
			s.ends[client].ack += step
			s.forward(s.lose(client, "ack", 0))
		}
		s.ends[client].ack++
		s.send(client, "ack", 0)
		s.send(client, "fin ack", 0)
		s.send(backend, "ack", 0)
		s.wait(50 * time.Minute)
		open := s.serviceStats(ipv4.key(packet.TCP)).Flows
		if doubted != 0 || open != 0 {
			t.Errorf("retransmit %v: %d of 5000 segments doubted; open flows 50 min after the close: %d", retransmit, doubted, open)
		}
	}
}

func TestAStrayWakesNoDormantFlow(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.serve(ipv4.services(DSR, ipv4.backend(0))...)
	s := r.dial(ipv4.request(0, "syn"), DSR)
	s.wait(time.Minute)
	s.forge(client, "ack", 1<<30, 1<<30)
	s.expect("after a stray", flow.Dormant)
}

// One blind segment in four million is near enough to move the numbers.
func TestGoodTrafficUndoesWhatALuckyStrayHasPrepared(t *testing.T) {
	for _, kind := range []string{"rst", "fin ack"} {
		for _, hasPeers := range []bool{false, true} {
			s := natSession(t, ipv4)
			s.replica.Watch(hasPeers)
			s.forge(client, "ack", 900_000, 0)
			s.forge(client, kind, 900_000, 0)
			if hasPeers || kind == "rst" { // only the receiver can tell these from real ones
				s.exchange()
			}
			s.expect("after "+kind, flow.Established)
			s.exchange()
			s.send(client, "fin ack", 0)
			s.send(backend, "ack", 0)
			s.expect("after a real FIN", flow.HalfClosed)
		}
	}
}
