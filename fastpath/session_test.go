package fastpath

import (
	"math/rand/v2"
	"strings"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/weir-lb/weir/fastpath/internal/flow"
)

// A session is both ends of a TCP connection. Each has its next segment, with the numbers that it would really use.
type session struct {
	*rig
	ends [2]frame // by flow.Side; without NAT, the backend's never pass
}

const client, backend = flow.Client, flow.Backend

func tcpOf(b []byte) *layers.TCP {
	return gopacket.NewPacket(b, layers.LayerTypeEthernet, gopacket.Default).Layer(layers.LayerTypeTCP).(*layers.TCP)
}

// dial completes a handshake. Its sequence numbers are far from each other and from zero, and the client's soon wrap.
func (r *rig) dial(syn frame, mode Mode) *session {
	r.Helper()
	s := &session{rig: r}
	syn.seq = 1<<32 - 100
	if !translates(mode) {
		r.batch(0, syn.bytes())
		s.ends[client] = syn.with(func(f *frame) { f.seq, f.ack = syn.seq+1, 0x40000001 })
		s.ends[backend] = frame{seq: 0x40000001, ack: syn.seq + 1}
		s.send(client, "ack", 0)
		return s
	}
	s.ends[backend] = r.pass(syn).answer("").with(func(f *frame) { f.seq, f.ack = 0x40000000, syn.seq+1 })
	s.ends[client] = syn.with(func(f *frame) { f.seq++ })
	s.send(backend, "syn ack", 0)
	s.send(client, "ack", 0)
	return s
}

// lose has an end send a segment with so much data, which does not come as far as Weir.
func (s *session) lose(from flow.Side, kind string, data int) frame {
	f := s.ends[from].with(func(f *frame) { f.kind, f.payload = kind, strings.Repeat("x", min(data, 1000)) })
	s.ends[from].seq += uint32(data + strings.Count(kind, "syn") + strings.Count(kind, "fin"))
	return f
}

// send is lose for one that arrives, and that the other end's next segment will acknowledge.
func (s *session) send(from flow.Side, kind string, data int) {
	s.Helper()
	s.forward(s.lose(from, kind, data))
	s.ends[from^1].ack = s.ends[from].seq
}

// forward requires that a segment passes, since only its receiver may judge it.
func (s *session) forward(f frame) {
	s.Helper()
	if out, reason := s.verdict(0, f.bytes()); out == nil || reason != "" {
		s.Fatalf("%s from %s was dropped: %s", f.kind, f.src, reason)
	}
}

// forge sends a segment whose numbers are so far from the right ones.
func (s *session) forge(from flow.Side, kind string, seq, ack uint32) {
	s.Helper()
	s.forward(s.ends[from].with(func(f *frame) { f.kind, f.seq, f.ack = kind, f.seq+seq, f.ack+ack }))
}

// spray sends segments of all kinds with random numbers.
func (s *session) spray(from flow.Side, random *rand.Rand, n int) {
	kinds := []string{"rst", "rst ack", "fin", "fin ack", "ack", "syn", "syn ack"}
	for range n {
		s.forge(from, kinds[random.IntN(len(kinds))], random.Uint32(), random.Uint32())
	}
}

// exchange is a request, its answer, and the acknowledgement of that.
func (s *session) exchange() {
	s.Helper()
	s.send(client, "ack", 200)
	s.send(backend, "ack", 300)
	s.send(client, "ack", 0)
}

func (s *session) expect(what string, want flow.State) {
	s.Helper()
	same(s, "the state "+what, s.stateOf(s.ends[client].with(func(f *frame) { f.kind = "ack" })), want)
}
