package fastpath

import (
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/engine"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func (r *rig) stateOf(f frame) flow.State {
	p := packet.Packet{Frame: f.bytes()}
	p.Parse(packet.NewMAC(ourMAC))
	var found flow.Flow
	if !r.flows.Find(&p.Tuple, r.flows.Hash(&p.Tuple), &found) {
		return 0
	}
	return found.Status().State()
}

func TestStatesAndTheirTimeouts(t *testing.T) {
	// A step is who sends, the flags, and its sequence and acknowledgement numbers beyond the usual.
	const handshake = "c syn, b syn ack -seq, c ack, "
	for _, c := range []struct {
		mode  Mode
		steps string
		want  flow.State
		open  uint64
	}{
		{FullNAT, "c syn", flow.Opening, 1},
		{FullNAT, "c syn, c ack", flow.Opening, 1},
		{FullNAT, "c syn, b syn ack -seq", flow.Accepted, 1},
		{FullNAT, "c syn, b syn ack -seq, c ack blind", flow.Accepted, 1},
		{FullNAT, "c syn, b rst ack", flow.Closed, 0},
		{FullNAT, "c syn, c rst, c ack", flow.Closed, 0},
		{FullNAT, "c syn, b ack, c rst, c syn", flow.Opening, 1},
		{FullNAT, "c syn, b syn ack -seq, c rst +seq, c ack", flow.Established, 1},
		{FullNAT, "c syn, b syn ack -seq, c rst", flow.Closed, 0},
		{FullNAT, handshake + "b syn ack -seq, c syn", flow.Established, 1},
		{FullNAT, handshake + "c syn, b ack", flow.Established, 1},
		{FullNAT, handshake + "c fin ack, c fin ack, b ack", flow.FinSent, 1},
		{FullNAT, handshake + "c fin ack, b syn ack -seq, b ack +ack", flow.HalfClosed, 1},
		{FullNAT, handshake + "c fin ack, b ack +ack, b fin ack", flow.Closing, 1},
		{FullNAT, handshake + "c fin ack, b fin ack, c ack", flow.Closing, 1},
		{FullNAT, handshake + "c fin ack, b fin ack, c ack +ack", flow.Closed, 0},
		{FullNAT, handshake + "b fin ack, c fin ack, b ack +ack, c syn", flow.Opening, 1},
		{FullNAT, handshake + "c rst, b ack", flow.Reset, 0},
		{FullNAT, handshake + "c rst, c ack", flow.Established, 1},
		{FullNAT, "c udp, c udp", flow.Unanswered, 1},
		{FullNAT, "c udp, b udp, b udp", flow.Answered, 1},
		{FullNAT, "c udp, b udp, c udp", flow.Streaming, 1},
		{DSR, "c syn, c syn", flow.Opening, 1},
		{DSR, "c ack", flow.Opening, 1},
		{DSR, "c syn, c ack", flow.Established, 1},
		{DSR, "c syn, c ack, c fin ack, c ack", flow.Leaving, 0},
		{DSR, "c syn, c ack, c rst", flow.Reset, 0},
		{DSR, "c udp", flow.Unanswered, 1},
		{DSR, "c udp, c udp", flow.Streaming, 1},
	} {
		t.Run(c.steps, func(t *testing.T) {
			r := onePortRig(t, ipv4, c.mode, true)
			talk := conversation{client: ipv4.request(0, "")}
			talk.backend = ipv4.translated(talk.client).answer("")
			var last frame
			for step := range strings.SplitSeq(c.steps, ", ") {
				words := strings.Fields(step)
				last = talk.fromClient(step)
				if words[0] == "b" {
					last = talk.fromBackend(step)
				} else if words[1] == "syn" {
					last.seq--
				}
				switch words[len(words)-1] {
				case "-seq":
					last.seq--
				case "+seq":
					last.seq++
				case "+ack":
					last.ack++
				case "blind":
					last.ack += 1 << 20
				}
				r.now += 5 * time.Second
				r.pass(last)
			}
			key := ipv4.key(packet.TCP)
			if strings.Contains(c.steps, "udp") {
				key = ipv4.key(packet.UDP)
			}
			same(t, "state", r.stateOf(last), c.want)
			same(t, "open flows", r.serviceStats(key).Flows, c.open)

			r.wait(c.want.Timeout() - time.Second)
			same(t, "flows just before the timeout", r.flows.Len(), 1)
			r.wait(2 * time.Second)
			same(t, "flows after it", r.flows.Len(), 0)
			same(t, "open flows after it", r.serviceStats(key).Flows, 0)
		})
	}
}

func TestFlowsAndChangesToTheirBackend(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := newRig(t, rigOptions{})
		first, second := fam.backend(0), fam.backend(1)
		r.serve(fam.services(FullNAT, first)...)
		tcp, udp, opening := r.connect(fam.request(0, "syn")), r.connect(fam.request(0, "udp")), fam.request(1, "syn")
		r.pass(opening)
		reused := r.connect(fam.request(2, "syn"))

		second.Weight = 1000
		r.serve(fam.services(DSR, second, first)...)
		r.alive(tcp)
		r.alive(udp)

		first.Hop.MAC[0] = 6
		r.serve(fam.services(FullNAT, first, second)...)
		same(t, "next hop", r.pass(tcp.fromClient("ack")).dstMAC, first.Hop.MAC)

		first.Usable = false
		r.serve(fam.services(FullNAT, first, second)...)
		r.alive(tcp)
		r.pass(tcp.client) // a stray copy of its SYN
		r.alive(tcp)
		for range 2 {
			same(t, "a client that may be starting over stays with", r.pass(reused.client).dst, first.Addr)
			r.now += time.Second
		}
		same(t, "a client that starts over leaves it for", r.pass(reused.client).dst, second.Addr)
		same(t, "UDP leaves an unhealthy backend for", r.pass(udp.client).dst, second.Addr)
		same(t, "a repeated SYN leaves it for", r.pass(opening).dst, second.Addr)

		sent := r.serviceStats(fam.key(packet.TCP)).PacketsIn
		r.serve(fam.services(FullNAT, second)...)
		r.serve(fam.services(FullNAT, first, second)...) // coming back revives nothing
		r.refuses(tcp.fromClient("ack"), counters.DropNoFlow)
		same(t, "the service's packets", r.serviceStats(fam.key(packet.TCP)).PacketsIn, sent)
		same(t, "the returned backend's traffic", r.serviceStats(fam.key(packet.TCP)).Backends[first.Addr], Traffic{})

		r.check(r.publish(Update{Removed: []Key{fam.key(packet.TCP), fam.key(packet.UDP)}}))
		r.wait(time.Second)
		same(t, "flows after their services have gone", r.flows.Len(), 0)
	})
}

func TestACorruptResetEndsNothing(t *testing.T) {
	r := onePortRig(t, ipv4, FullNAT, false)
	c := r.connect(ipv4.request(0, "syn"))
	r.batch(0, edit(c.fromClient("rst").bytes(), func(b []byte) { b[40] ^= 1 }))
	same(t, "state", r.stateOf(c.client), flow.Established)
	r.batch(0, unfinished(c.fromClient("rst")))
	same(t, "state", r.stateOf(c.client), flow.Reset)
}

func TestFlowsEndWithTheirSourceAddress(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.serve(ipv4.services(FullNAT, ipv4.backend(0))...)
	c := r.connect(ipv4.request(0, "udp"))
	r.setHost(func(h *Host) { h.SNAT = []netip.Addr{plus(ipv4.self.Addr(), 1)} })
	r.wait(time.Second)
	r.alive(c)

	r.setHost(func(h *Host) { h.Addrs = nil })
	r.wait(time.Second)
	same(t, "flows", r.flows.Len(), 0)
}

func TestWithoutABackendConnectionsAreRefused(t *testing.T) {
	r, down := newRig(t, rigOptions{}), ipv4.backend(0)
	down.Usable = false
	r.serve(ipv4.services(FullNAT, down)...)

	r.refuses(ipv4.request(0, "udp"), counters.DropNoBackend)
	r.refuses(ipv4.request(0, "syn"), counters.DropNoBackend)
	same(t, "resets", r.engines[0].Count.Resets, 1)
	same(t, "the service's drops", r.serviceStats(ipv4.key(packet.TCP)).Drops["no_backend"], 1)
}

func TestAFlowsFirstPacketsMayShareABatch(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.serve(ipv4.services(FullNAT, ipv4.backend(0), ipv4.backend(1))...)
	syn, ack, udp := ipv4.request(0, "syn").bytes(), ipv4.request(0, "ack").bytes(), ipv4.request(0, "udp").bytes()

	out := r.batch(0, syn, udp, syn, udp, ack)

	same(t, "flows", r.flows.Len(), 2)
	for _, pair := range [][2]int{{0, 2}, {1, 3}, {0, 4}} {
		same(t, "addresses", decode(out[pair[1]]), decode(out[pair[0]]))
	}
}

func TestNoFlowIsDroppedWhileBackendsComeAndGo(t *testing.T) {
	r := newRig(t, rigOptions{flows: 1024, workers: 2})
	r.serve(ipv4.services(FullNAT, ipv4.backend(0))...)
	var frames [][]byte
	for n := range 4096 {
		frames = append(frames, ipv4.request(n, "udp").bytes())
	}
	var workers sync.WaitGroup
	done := make(chan struct{})
	for id := range r.engines {
		workers.Go(func() {
			for i := range 2000 {
				r.batch(id, frames[(2*i+id)*engine.BatchSize%len(frames):][:engine.BatchSize]...)
			}
		})
	}
	go func() { workers.Wait(); close(done) }()

	for n := 1; ; n++ {
		select {
		case <-done:
			for _, e := range r.engines {
				same(t, "drops", e.Count.Drops, counters.Drops{})
			}
			return
		default:
			sick := ipv4.backend((n + 199) % 200)
			sick.Usable = false
			r.serve(ipv4.services(FullNAT, ipv4.backend(n%200), sick)...)
		}
	}
}

func TestTenThousandServicesAreToldApartAndShared(t *testing.T) {
	r := newRig(t, rigOptions{})
	key := func(n int) Key {
		return Key{Addr: netip.AddrPortFrom(plus(ipv4.vip.Addr(), n/10), uint16(1+n%10)), Protocol: packet.UDP}
	}
	var services []Service
	for n := range 10000 {
		services = append(services, Service{Key: key(n), Backends: []Backend{ipv4.backend(n % 7)}})
	}
	r.serve(services...)
	before := r.table()
	r.serve(services[0])

	for n := 1; n < len(services); n++ {
		s := r.table().Service(packet.NewEndpoint(packet.UDP, key(n).Addr))
		same(t, "key", s.Key, key(n))
		same(t, "service", s, before.Service(packet.NewEndpoint(packet.UDP, key(n).Addr)))
		same(t, "Maglev table", s.Maglev, before.Service(packet.NewEndpoint(packet.UDP, key(n%7).Addr)).Maglev)
	}
}
