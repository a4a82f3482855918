package flow

import (
	"sync/atomic"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// State is how far a connection has come.
type State uint8

// The states. All protocols but TCP have those of UDP. Those from Established to Answered are assured: a real peer is
// behind them, and no flood may take their slot or their port.
const (
	none State = iota

	Established // TCP, open both ways
	Streaming   // UDP, and the client has sent again
	Challenged  // TCP, established, and the last packet was another SYN
	FinSent     // TCP, one FIN, not yet acknowledged
	HalfClosed  // TCP, one FIN, acknowledged
	Closing     // TCP, two FINs, the second not yet acknowledged
	Answered    // UDP, one exchange

	Opening     // TCP, only the client has spoken
	Accepted    // TCP, the backend has sent its SYN-ACK
	Unanswered  // UDP, only the client has spoken
	Unconfirmed // UDP, one exchange, begun while room was short

	Leaving  // TCP without NAT, the client has sent its FIN; the backend's is never seen
	Reset    // TCP, reset while assured
	Closed   // TCP, over
	TimedOut // TCP under DNAT, expired, and kept so that its backend can be told
)

// Assured reports whether a flow in state s is safe from eviction.
func (s State) Assured() bool { return s >= Established && s <= Answered }

// Finished reports whether a SYN in state s belongs to a new connection.
func (s State) Finished() bool { return s >= Leaving }

// Open reports whether a flow in state s counts as a connection of its backend.
func (s State) Open() bool { return s != none && !s.Finished() }

// A Status is a State with what the next transition depends on, in 40 bits: the state (4),
// the Action (3), the Side that caused the state (1), and the acknowledgement that is awaited (32).
type Status uint64

const (
	stateMask   = 0x0f
	actionMask  = 0xb0
	sideShift   = 6
	awaitsShift = 8
)

// First returns the status of a flow whose first packet has this protocol.
func First(protocol uint8, action Action) Status {
	if protocol == packet.TCP {
		return Status(Opening) | Status(action)
	}
	return Status(Unanswered) | Status(action)
}

// NeedsSecondExchange returns a first status that one UDP exchange does not prove. Servers answer forged datagrams too.
func (s Status) NeedsSecondExchange() Status { return s | 1<<awaitsShift }

// State returns the state alone.
func (s Status) State() State { return State(s & stateMask) }

// Action returns the flow's action, which never changes.
func (s Status) Action() Action { return Action(s & actionMask) }

// Steady reports, cheaply, that a packet with these flags cannot change s.
func (s Status) Steady(flags packet.Flags) bool {
	return s.State() <= Streaming && flags&(packet.SYN|packet.FIN|packet.RST) == 0
}

// Details returns all that s holds beside its State and its Action.
func (s Status) Details() (by Side, awaits uint32) { return s.side(), s.awaits() }

// NewStatus puts one together again.
func NewStatus(action Action, state State, by Side, awaits uint32) Status {
	return Status(action).to(state, by, awaits)
}

func (s Status) side() Side     { return Side(s >> sideShift & 1) }
func (s Status) awaits() uint32 { return uint32(s >> awaitsShift) }

func (s Status) to(state State, by Side, awaits uint32) Status {
	return s&actionMask | Status(state) | Status(by)<<sideShift | Status(awaits)<<awaitsShift
}

// A backend may send its first window of data before the client's ACK gets
// through, so an acknowledgement may be this far ahead of the SYN-ACK.
const firstWindow = 1 << 16

// Next returns the status after p, which came from one side of the flow.
func (s Status) Next(p *packet.Packet, from Side) Status {
	switch {
	case p.Part == packet.Later || s.State() == TimedOut:
		return s
	case p.Tuple.Protocol() != packet.TCP:
		return s.nextUDP(from)
	case p.Flags&packet.RST != 0:
		return s.nextReset(from)
	case p.Flags&packet.SYN != 0 && from == Client && s.State().Assured():
		return s.to(Challenged, 0, 0)
	case s.Action().Translates():
		return s.nextTCP(p, from)
	case p.Flags&packet.FIN != 0:
		return s.to(Leaving, 0, 0)
	case p.Flags&packet.SYN == 0 && (s.State() == Opening || s.State() == Challenged || s.State() == Reset):
		return s.to(Established, 0, 0)
	}
	return s
}

// Windows are not tracked, so a reset may be forged, and must not be final.
func (s Status) nextReset(from Side) Status {
	switch state := s.State(); {
	case state.Assured(), state == Reset:
		return s.to(Reset, from, 0)
	case state == Accepted && from == Client:
		return s // the real client may yet complete the handshake
	}
	return s.to(Closed, 0, 0)
}

func (s Status) nextUDP(from Side) Status {
	switch state := s.State(); {
	case state == Unanswered && from == Backend && s.awaits() != 0:
		return s.to(Unconfirmed, 0, 0)
	case state == Unanswered && from == Backend:
		return s.to(Answered, 0, 0)
	case (state == Answered || state == Unconfirmed) && from == Client, state == Unanswered && !s.Action().Translates():
		return s.to(Streaming, 0, 0)
	}
	return s
}

func (s Status) nextTCP(p *packet.Packet, from Side) Status {
	next, ack := p.Sequence()
	acks := p.Flags&packet.ACK != 0
	if p.Flags&packet.SYN != 0 {
		switch state := s.State(); {
		case from == Client || !acks:
		case state == Challenged:
			return s.to(Established, 0, 0)
		case !state.Assured():
			return s.to(Accepted, Backend, next)
		}
		return s
	}

	awaited := from != s.side() && acks && ack == s.awaits()
	switch state := s.State(); {
	// Only a client that received the SYN-ACK knows what to acknowledge.
	case state == Accepted && from == Client && acks && ack-s.awaits() < firstWindow:
		s = s.to(Established, 0, 0)
	// Whoever really reset a connection sends no more on it, so that reset was forged or stray.
	case state == Reset && from == s.side(), state == Challenged:
		s = s.to(Established, 0, 0)
	case state == FinSent && awaited:
		s = s.to(HalfClosed, s.side(), 0)
	case state == Closing && awaited:
		return s.to(Closed, 0, 0)
	}

	if p.Flags&packet.FIN != 0 {
		switch state := s.State(); {
		case state == Established:
			return s.to(FinSent, from, next)
		case (state == FinSent || state == HalfClosed) && from != s.side():
			return s.to(Closing, from, next)
		}
	}
	return s
}

// Advance moves q's flow to the state that follows its packet.
func (w *Writer) Advance(q *Query) {
	n := q.Flow.entry.slot()
	// The other direction, or an earlier packet of this batch, may have got there first.
	for word := &w.slots[n].control; ; {
		c := control(word.Load())
		if !c.sameFlow(q.Flow.control) {
			return
		}
		if next := c.status().Next(&q.Packet, q.Flow.Side()); next == c.status() || w.move(n, c, next) {
			return
		}
	}
}

// move changes the status of slot n, if its control word is still c.
func (w *Writer) move(n uint32, c control, next Status) bool {
	s := &w.slots[n]
	m := Move{Slot: n, Target: Ref(atomic.LoadUint64(&s.target)), Owner: atomic.LoadUint32(&s.owner), From: c.status().State(), To: next.State()}
	if !s.control.CompareAndSwap(uint64(c), uint64(c.with(next))) {
		return false
	}
	w.space.assured.set(n, m.To.Assured())
	if w.moved(m); m.From.Shared() || m.To.Shared() {
		w.note(n)
	}
	return true
}
