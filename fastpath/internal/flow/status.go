package flow

import "github.com/weir-lb/weir/fastpath/internal/packet"

// A Status is a State with what the next transition depends on, in 40 bits: the state (4),
// the Action (3), the Side that caused the state (1), and a number (32). That is the
// acknowledgement that is awaited or, in HalfClosed, that has come. In Closed it is a closeID.
type Status uint64

const (
	stateMask   = 0x0f
	actionMask  = 0xb0
	sideShift   = 6
	awaitsShift = 8
)

// First returns the status of a flow whose first packet has this protocol.
func First(protocol uint8, action Action) Status {
	if packet.TraitsOf(protocol).Handshake {
		return Status(Opening) | Status(action)
	}
	return Status(Unanswered) | Status(action)
}

// NewStatus puts a Status together from its State, its Action and its Details.
func NewStatus(action Action, state State, by Side, awaits uint32) Status {
	return Status(action).to(state, by, awaits)
}

// NeedsSecondExchange marks a first status, so that one UDP exchange does not make the flow assured.
// Servers answer forged datagrams too.
func (s Status) NeedsSecondExchange() Status { return s | 1<<awaitsShift }

// State returns the state alone.
func (s Status) State() State { return State(s & stateMask) }

// Action returns what is done to the flow's packets.
func (s Status) Action() Action { return Action(s & actionMask) }

// Details returns all that s holds beside its State and its Action.
func (s Status) Details() (by Side, awaits uint32) { return s.side(), s.awaits() }

// Steady reports, more cheaply than Next, that a packet with these flags cannot change s.
func (s Status) Steady(flags packet.Flags) bool {
	return states[s&stateMask].is&steady != 0 && flags&(packet.SYN|packet.FIN|packet.RST) == 0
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
	case !p.Tuple.HasHandshake():
		return s.afterDatagram(from)
	case p.Flags&packet.RST != 0:
		return s.afterReset(from)
	case p.Flags&packet.SYN != 0 && from == Client && s.State().Assured():
		return s.to(Challenged, 0, 0)
	case s.Action().Translates():
		return s.afterSegment(p, from)
	}
	return s.afterOneWaySegment(p.Flags)
}

func (s Status) afterDatagram(from Side) Status {
	switch state := s.State(); {
	case state == Unanswered && from == Backend && s.awaits() != 0: // see NeedsSecondExchange
		return s.to(Unconfirmed, 0, 0)
	case state == Unanswered && from == Backend:
		return s.to(Answered, 0, 0)
	case state == Unanswered && !s.Action().Translates(): // no answer will pass here
		return s.to(Streaming, 0, 0)
	case (state == Answered || state == Unconfirmed) && from == Client:
		return s.to(Streaming, 0, 0)
	}
	return s
}

// Windows are not tracked, so a reset may be forged, and must not be final.
func (s Status) afterReset(from Side) Status {
	switch state := s.State(); {
	case state.Assured(), state == Reset:
		return s.to(Reset, from, 0)
	case state == Accepted && from == Client:
		return s // the real client may yet complete the handshake
	case state == Closed:
		return s // with its closeID: a stale FIN often draws a reset
	}
	return s.to(Closed, 0, 0)
}

// afterOneWaySegment is for a flow of which only the client's packets pass here.
func (s Status) afterOneWaySegment(flags packet.Flags) Status {
	switch state := s.State(); {
	case flags&packet.FIN != 0:
		return s.to(Leaving, 0, 0)
	case flags&packet.SYN == 0 && (state == Opening || state == Challenged || state == Reset):
		return s.to(Established, 0, 0)
	}
	return s
}

// afterSegment is for a flow of which both directions pass here.
func (s Status) afterSegment(p *packet.Packet, from Side) Status {
	next, ack := p.Sequence()
	acks := p.Flags&packet.ACK != 0
	if p.Flags&packet.SYN != 0 {
		if from == Backend && acks {
			return s.afterSYNACK(next)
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
		s = s.to(HalfClosed, s.side(), s.awaits())
	case state == Closing && awaited:
		// The last ACK follows its sender's FIN, and acknowledges the other.
		return s.to(Closed, 0, closeID(from, next)|closeID(s.side(), ack))
	}

	if p.Flags&packet.FIN != 0 {
		return s.afterFIN(from, next)
	}
	return s
}

func (s Status) afterSYNACK(next uint32) Status {
	switch state := s.State(); {
	case state == Challenged:
		return s.to(Established, 0, 0)
	case !state.Assured():
		return s.to(Accepted, Backend, next)
	}
	return s
}

func (s Status) afterFIN(from Side, next uint32) Status {
	switch state := s.State(); {
	case state == Established:
		return s.to(FinSent, from, next)
	case state.hasOneFIN() && from != s.side():
		return s.to(Closing, from, next)
	}
	return s
}

// closeID returns one side's half of the number that tells a closed connection from the next with
// the same tuples: the low 16 bits of the acknowledgement of its FIN. A half of zero is unknown.
func closeID(by Side, finAck uint32) uint32 { return finAck & 0xffff << (16 * by) }

// concludes reports whether s is the end of the very close that the other status is still in.
func (s Status) concludes(other Status) bool {
	if s.State() != Closed {
		return false
	}
	if state := other.State(); !state.hasOneFIN() && state != Closing {
		return false
	}
	half := s.awaits() & closeID(other.side(), 0xffff)
	return half != 0 && half == closeID(other.side(), other.awaits())
}
