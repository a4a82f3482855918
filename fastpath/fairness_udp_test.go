package fastpath

import (
	"sync"
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/counters"
)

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
