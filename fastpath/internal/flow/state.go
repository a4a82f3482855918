package flow

import (
	"time"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// State is how far a connection has come.
type State uint8

// The states. Those from Established to Answered are proven: a real peer is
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

	Opening    // TCP, only the client has spoken
	Accepted   // TCP, the backend has sent its SYN-ACK
	Unanswered // UDP, only the client has spoken

	Leaving // TCP without NAT, the client has sent its FIN; the backend's is never seen
	Reset   // TCP, reset while proven
	Closed  // TCP, over
)

// Timeout is how long a flow in state s lasts without a packet.
func (s State) Timeout() time.Duration {
	switch s {
	case Established, Challenged:
		return 2*time.Hour + 4*time.Minute // outlasts default TCP keep-alives (RFC 5382)
	case HalfClosed:
		return time.Hour
	case FinSent:
		return 5 * time.Minute
	case Closed:
		// The backend may hold the tuple in TIME_WAIT, and would turn away another client that got the port.
		return 65 * time.Second
	case Streaming, Closing, Leaving, Reset:
		return 2 * time.Minute
	}
	return 30 * time.Second
}

// Proven reports whether a flow in state s is safe from eviction.
func (s State) Proven() bool { return s >= Established && s <= Answered }

// Finished reports whether a SYN in state s belongs to a new connection.
func (s State) Finished() bool { return s >= Leaving }

// A Status is a State with what the next transition depends on, in 40 bits: the
// state (6), the Side that caused it (1), whether the flow is translated (1),
// and the acknowledgement that is awaited (32).
type Status uint64

const (
	stateMask   = 0x3f
	sideShift   = 6
	statusNAT   = 0x80
	awaitsShift = 8
)

// First returns the status of a flow whose first packet has this protocol.
func First(protocol uint8, nat bool) Status {
	s := Status(Unanswered)
	if protocol == packet.TCP {
		s = Status(Opening)
	}
	if nat {
		s |= statusNAT
	}
	return s
}

// State returns the state alone.
func (s Status) State() State { return State(s & stateMask) }

// NAT reports whether the flow is translated, so that both directions pass here.
func (s Status) NAT() bool { return s&statusNAT != 0 }

// Steady reports, cheaply, that a packet with these flags cannot change s.
func (s Status) Steady(flags packet.Flags) bool {
	return s.State() <= Streaming && flags&(packet.SYN|packet.FIN|packet.RST) == 0
}

func (s Status) side() Side     { return Side(s >> sideShift & 1) }
func (s Status) awaits() uint32 { return uint32(s >> awaitsShift) }

func (s Status) to(state State, by Side, awaits uint32) Status {
	return s&statusNAT | Status(state) | Status(by)<<sideShift | Status(awaits)<<awaitsShift
}

// A backend may send its first window of data before the client's ACK gets
// through, so an acknowledgement may be this far ahead of the SYN-ACK.
const firstWindow = 1 << 16

// Next returns the status after p, which came from one side of the flow.
func (s Status) Next(p *packet.Packet, from Side) Status {
	switch {
	case p.Tuple.Protocol() == packet.UDP:
		return s.nextUDP(from)
	case p.Flags&packet.RST != 0:
		return s.nextReset(from)
	case p.Flags&packet.SYN != 0 && from == Client && s.State().Proven():
		return s.to(Challenged, 0, 0)
	case s.NAT():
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
	case state.Proven(), state == Reset:
		return s.to(Reset, from, 0)
	case state == Accepted && from == Client:
		return s // the real client may yet complete the handshake
	}
	return s.to(Closed, 0, 0)
}

func (s Status) nextUDP(from Side) Status {
	switch state := s.State(); {
	case state == Unanswered && from == Backend:
		return s.to(Answered, 0, 0)
	case state == Answered && from == Client, state == Unanswered && !s.NAT():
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
		case !state.Proven():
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

// Advance moves q's flow to the state that follows its packet. It returns 1 if
// that finished the connection, -1 if it revived one, and otherwise 0.
func (t *Table) Advance(q *Query) int {
	n := q.Flow.entry.slot()
	word := &t.slots[n].control
	// The other direction, or an earlier packet of this batch, may have got there first.
	for c := control(word.Load()); c.sameFlow(q.Flow.control); c = control(word.Load()) {
		next := c.with(c.status().Next(&q.Packet, q.Flow.Side()))
		if next == c {
			break
		}
		if word.CompareAndSwap(uint64(c), uint64(next)) {
			t.space.proven.set(n, next.status().State().Proven())
			return next.status().finished() - c.status().finished()
		}
	}
	return 0
}

func (s Status) finished() int {
	if s.State().Finished() {
		return 1
	}
	return 0
}
