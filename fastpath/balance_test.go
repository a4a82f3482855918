package fastpath

import (
	"net/netip"
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/engine"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func TestNATNeverMergesAClientsConnectionsToTwoVIPs(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := onePortRig(t, fam, NAT, true)
		other := Key{Addr: netip.AddrPortFrom(plus(fam.vip.Addr(), 1), 80), Protocol: packet.TCP}
		r.serve(Service{Key: other, Mode: NAT, Backends: []Backend{fam.backend(0)}})
		first := r.connect(fam.request(0, "syn"))
		second := r.connect(first.client.with(func(f *frame) { f.dst = other.Addr }))

		if seen := second.backend.dst; seen == first.backend.dst || seen.Addr() != first.client.src.Addr() {
			t.Fatalf("the backend sees %s and %s", first.backend.dst, seen)
		}
		for _, c := range []conversation{first, second} {
			r.alive(c)
			same(t, "the source of the reply", r.pass(c.fromBackend("ack")).src, c.client.dst)
		}
	})
}

func TestLeastConnectionsFollowsWeightsWithinOneBatch(t *testing.T) {
	r, heavy := newRig(t, rigOptions{flows: 1024}), ipv4.backend(1)
	heavy.Weight = 3
	r.serve(Service{Key: ipv4.key(packet.TCP), LeastConnections: true, Backends: []Backend{ipv4.backend(0), heavy}})
	var syns [][]byte
	for n := range engine.BatchSize {
		syns = append(syns, ipv4.request(n, "syn").bytes())
	}
	shares := make(map[netip.AddrPort]int)
	for _, out := range r.batch(0, syns...) {
		shares[decode(out).dst]++
	}
	same(t, "the heavy backend's share", shares[heavy.Addr], engine.BatchSize*3/4)
}

func TestHandshakesUnderWayCannotPassTheLimit(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.serve(Service{Key: ipv4.key(packet.TCP), MaxConnections: 2, Backends: []Backend{ipv4.backend(0)}})
	var talks []conversation
	for n := range 5 { // half-open flows do not count
		syn := ipv4.request(n, "syn")
		talks = append(talks, conversation{syn, r.pass(syn).answer("")})
		r.pass(talks[n].fromBackend("syn ack").with(func(f *frame) { f.seq-- }))
	}
	r.pass(talks[0].fromClient("ack"))
	r.pass(talks[1].fromClient("ack"))
	r.refuses(talks[2].fromClient("ack"), counters.DropConnectionLimit)
	r.refuses(ipv4.request(9, "syn"), counters.DropConnectionLimit)
	r.alive(talks[0])
}

func TestBothEndsOfAnExpiredConnectionAreReset(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.serve(Service{Key: ipv4.key(packet.TCP), Mode: NAT, IdleTimeout: time.Minute, Backends: []Backend{ipv4.backend(0)}})
	c := r.connect(ipv4.request(0, "syn"))
	r.wait(59 * time.Second)
	r.alive(c)

	r.wait(61 * time.Second)
	for _, f := range []frame{c.fromBackend("ack"), c.fromClient("ack")} {
		got, _ := r.verdict(0, f.bytes())
		expectFrame(t, got, f.answer("rst").with(func(reset *frame) { reset.bare, reset.seq = true, f.ack }).bytes())
	}
}
