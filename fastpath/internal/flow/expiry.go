package flow

import (
	"cmp"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// Timeout is how long a flow in state s lasts without a packet, by default.
func (s State) Timeout() time.Duration {
	switch s {
	case Established, Challenged, TimedOut:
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

// A NAT keeps an idle mapping for at least this long.
const (
	udpMappingTimeout  = 2 * time.Minute // RFC 4787, REQ-5
	icmpMappingTimeout = time.Minute     // RFC 5508, REQ-2
)

// Timeouts replace the defaults for one target's flows.
type Timeouts struct {
	// These are in seconds, below 2^31. Zero keeps a default.
	Idle, HalfClosed uint32
	// Mappings says that the flows leave through a NAT, and so last as long as hosts expect of one.
	Mappings bool
}

const mappingsBit = 1 << 63

func (t Timeouts) word() uint64 {
	word := uint64(t.Idle)<<32 | uint64(t.HalfClosed)
	if t.Mappings {
		word |= mappingsBit
	}
	return word
}

func timeoutsIn(word uint64) Timeouts {
	return Timeouts{Idle: uint32(word &^ mappingsBit >> 32), HalfClosed: uint32(word), Mappings: word&mappingsBit != 0}
}

func (t Timeouts) of(s State) time.Duration {
	idle, halfClosed := time.Duration(t.Idle)*time.Second, time.Duration(t.HalfClosed)*time.Second
	switch s {
	case Established, Challenged, Streaming, Answered, Unconfirmed, Unanswered:
		return cmp.Or(idle, s.Timeout())
	case FinSent, HalfClosed, Leaving:
		return cmp.Or(halfClosed, min(cmp.Or(idle, s.Timeout()), s.Timeout()))
	}
	return s.Timeout()
}

// SetTimeouts applies to the flows that r has too.
func (t *Table) SetTimeouts(r Ref, timeouts Timeouts) {
	// Memory that is only read costs nothing.
	if word := timeouts.word(); t.timeouts[r.ID()].Load() != word {
		t.timeouts[r.ID()].Store(word)
	}
}

func (t *Table) timeout(f *Flow) time.Duration {
	timeouts := timeoutsIn(t.timeouts[f.Target.ID()].Load())
	timeout := timeouts.of(f.Status().State())
	switch {
	case t.owes(f):
		return max(timeout, timeouts.of(Established))
	case !timeouts.Mappings || f.Other.Protocol() == packet.TCP:
		return timeout
	case f.Other.IsICMP():
		return max(timeout, icmpMappingTimeout)
	}
	return max(timeout, udpMappingTimeout)
}

// Sweep removes the flows that have timed out, and those that orphaned reports.
// It shows them as the client's side sees them. Of the rest, it notes those that have been busy.
func (w *Writer) Sweep(now Tick, orphaned func(*Flow) bool) {
	var f Flow
	for n := range w.used() {
		switch s := &w.slots[n]; {
		case !s.read(entry(n)<<1, control(s.control.Load()), &f):
		case w.Idle(&f, now) > w.timeout(&f):
			w.expire(&f, now)
		case orphaned(&f):
			w.Remove(&f, Orphaned)
		default:
			w.noteActivity(&f, now)
		}
	}
}

// Purge removes the flows that forbidden reports. It shows them as Sweep does, with the client's tuple.
func (w *Writer) Purge(forbidden func(*packet.Tuple, *Flow) bool) {
	var f, opposite Flow
	for n := range w.used() {
		for s := &w.slots[n]; ; { // again if a packet has moved the flow on
			c := control(s.control.Load())
			if !s.read(entry(n)<<1, c, &f) || !s.read(entry(n)<<1|1, c, &opposite) || !forbidden(&opposite.Other, &f) || w.Remove(&f, Forbidden) {
				break
			}
		}
	}
}

// expire leaves a trace of a connection under DNAT: only its slot brings the backend's packets here.
func (w *Writer) expire(f *Flow, now Tick) {
	status, n := f.Status(), f.entry.slot()
	if status.Action() != DNAT || !status.State().Assured() || f.Other.Protocol() != packet.TCP {
		w.Remove(f, Expired)
	} else if w.move(n, f.control, status.to(TimedOut, 0, 0)) {
		w.slots[n].touch(now)
	}
}
