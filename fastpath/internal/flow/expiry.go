package flow

import (
	"cmp"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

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
	return Timeouts{
		Idle:       uint32(word &^ mappingsBit >> 32),
		HalfClosed: uint32(word),
		Mappings:   word&mappingsBit != 0,
	}
}

func (t Timeouts) of(s State) time.Duration {
	idle := time.Duration(t.Idle) * time.Second
	halfClosed := time.Duration(t.HalfClosed) * time.Second
	switch states[s&stateMask].setting {
	case byIdle:
		return cmp.Or(idle, s.Timeout())
	case byHalfClosed:
		// A shorter idle timeout applies here too, but a longer one does not.
		return cmp.Or(halfClosed, min(cmp.Or(idle, s.Timeout()), s.Timeout()))
	}
	return s.Timeout()
}

// SetTimeouts sets those of r's flows, the ones that are open already included.
func (t *Table) SetTimeouts(r Ref, timeouts Timeouts) {
	// A page that is never written costs no memory.
	if word := timeouts.word(); t.timeouts[r.ID()].Load() != word {
		t.timeouts[r.ID()].Store(word)
	}
}

func (t *Table) timeout(f *Flow) time.Duration {
	timeouts := timeoutsIn(t.timeouts[f.Target.ID()].Load())
	timeout := timeouts.of(f.Status().State())
	switch {
	case t.retains(f):
		return max(timeout, timeouts.of(Established))
	case !timeouts.Mappings || f.Other.HasHandshake():
		return timeout
	case f.Other.IsICMP():
		return max(timeout, icmpMappingTimeout)
	}
	return max(timeout, udpMappingTimeout)
}

// Sweep removes the flows that have timed out, and those that orphaned reports, which is shown
// them from the client's side. Of the rest, it puts those that have been busy in the journal.
func (w *Writer) Sweep(now Tick, orphaned func(*Flow) bool) {
	var f Flow
	for n := range w.used() {
		s := &w.slots[n]
		if live := s.read(entryOf(n, Client), control(s.control.Load()), &f); !live {
			continue
		}
		switch {
		case w.Idle(&f, now) > w.timeout(&f):
			w.expire(&f, now)
		case orphaned(&f):
			w.Remove(&f, Orphaned)
		default:
			w.markIfActive(&f, now)
		}
	}
}

// Purge removes the flows that forbidden reports, which is shown them from the client's side, with the client's tuple.
func (w *Writer) Purge(forbidden func(*packet.Tuple, *Flow) bool) {
	var client, backend Flow
	for n := range w.used() {
		s := &w.slots[n]
		for { // Remove fails if a packet has just moved the flow on
			live := s.readBoth(n, control(s.control.Load()), &client, &backend)
			if !live || !forbidden(&backend.Other, &client) {
				break
			}
			if removed := w.Remove(&client, Forbidden); removed {
				break
			}
		}
	}
}

// expire keeps the slot of a connection under DNAT, as TimedOut: only a slot brings the backend's packets here.
func (w *Writer) expire(f *Flow, now Tick) {
	status := f.Status()
	if status.Action() != DNAT || !status.State().Assured() || !f.Other.HasHandshake() {
		w.Remove(f, Expired)
		return
	}
	n := f.entry.slot()
	if moved := w.move(n, f.control, status.to(TimedOut, 0, 0)); moved {
		w.slots[n].touch(now)
	}
}
