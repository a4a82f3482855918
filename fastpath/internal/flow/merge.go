package flow

import "time"

const (
	// Two tables know the time of one packet only to within the jitter.
	jitter = 3 << tickShift * time.Nanosecond
	// A peer's record of a close may cross a packet that came up to the slack later.
	slack = time.Second
)

// Merge brings in a flow as a peer's table has it. Of two flows that conflict, the one with the later packet stays.
// Merge returns Exists if it needs to add no flow, and Full if it needs to and room is not set.
func (w *Writer) Merge(c *Copy, now Tick, room bool) Outcome {
	var own Flow
	client, reply := &c.Tuples[Client], &c.Tuples[Backend]
	if w.Find(client, w.Hash(client), &own) {
		if !w.dead(&own) && c.describes(&own) {
			w.update(&own, c)
			return Exists
		}
		if !w.supersedes(c, &own) {
			return Exists
		}
		if removed := w.Remove(&own, Orphaned); !removed {
			return Exists
		}
	}
	if c.Status.State().is(over) {
		return Exists
	}
	if !room {
		return Full
	}
	if c.Status.Action().Translates() && w.Find(reply, w.Hash(reply), &own) {
		if own.Status().State().Assured() && !w.dead(&own) && w.Idle(&own, c.Seen) <= 0 {
			return ReplyTaken
		}
		if removed := w.Remove(&own, Evicted); !removed {
			return ReplyTaken
		}
	}
	return w.insertCopy(c, now)
}

// describes reports whether c takes its packets the same way as f, which has the same client tuple.
func (c *Copy) describes(f *Flow) bool {
	action := c.Status.Action()
	if f.Target != c.Target || f.Status().Action() != action {
		return false
	}
	return !action.Translates() || f.Other.Dst() == c.Tuples[Backend].Dst()
}

// supersedes reports whether c should take the client tuple from own, which is another flow.
func (t *Table) supersedes(c *Copy, own *Flow) bool {
	switch {
	case c.Status.State().is(over):
		return false
	case t.dead(own):
		return true
	case own.Status().State().Finished():
		return t.Idle(own, c.Seen) > -jitter
	}
	return t.Idle(own, c.Seen) > 0
}

// dead reports whether f could carry no more packets.
func (t *Table) dead(f *Flow) bool {
	_, health := t.Target(f.Target)
	return health == Gone || f.Status().State() == TimedOut
}

// update brings own up to date with a peer's copy of it.
func (w *Writer) update(own *Flow, c *Copy) {
	newer := w.Idle(own, c.Seen)
	if newer > 0 {
		w.slots[own.entry.slot()].setSynced(c.Seen)
	}
	if own.Back == 0 {
		w.SetBack(own, c.Back)
	}
	allowance := slack
	if own.Status().State().Finished() && c.Status.State().Open() {
		allowance = jitter
	}
	// After a stall, a FIN may be forwarded long after a peer has seen the whole close.
	// So the end of the same close is believed at any age.
	if newer <= -allowance && !c.Status.concludes(own.Status()) {
		return
	}
	if next := own.Status().merge(c.Status); next != own.Status() {
		w.move(own.entry.slot(), own.control, next) // it fails only if a packet has just moved the flow on
	}
}

// merge returns the status after hearing that of a peer, which may see only the other direction.
func (s Status) merge(peer Status) Status {
	switch own, other := s.State(), peer.State(); {
	case own.Assured() && !other.Assured() && !other.Finished():
		return s
	case s.concludes(peer): // the peer has seen a stale FIN
		return s
	case own == Closed: // its tuples are in use again
		return peer
	case own.closeStep() == 0 || other.closeStep() == 0:
		return peer
	case own.hasOneFIN() && other.hasOneFIN() && s.side() != peer.side():
		// Each table has seen one FIN, and the last ACK has passed by now.
		return s.to(Closed, 0, closeID(s.side(), s.awaits())|closeID(peer.side(), peer.awaits()))
	case own.closeStep() > other.closeStep():
		return s
	}
	return peer
}
