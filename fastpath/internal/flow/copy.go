package flow

import (
	"iter"
	"sync/atomic"
	"time"
)

// A Copy is all of one flow, but for its Hashes.
type Copy struct {
	Spec
	Seen Tick
}

func (t *Table) copy(n uint32, c *Copy) bool {
	var client, backend Flow
	s := &t.slots[n]
	word := control(s.control.Load())
	c.Seen, c.Owner = Tick(atomic.LoadUint32(&s.seen)), atomic.LoadUint32(&s.owner)
	if !s.read(entry(n)<<1, word, &client) || !s.read(entry(n)<<1|1, word, &backend) {
		return false
	}
	c.Tuples[Client], c.Tuples[Backend] = backend.Other, client.Other
	c.Target, c.Back, c.Status = client.Target, client.Back, word.status()
	return true
}

// Copy fills c with the flow that is in f's place, if there still is one.
func (t *Table) Copy(f *Flow, c *Copy) bool { return t.copy(f.entry.slot(), c) }

// All yields every flow, each valid until the next.
func (t *Table) All() iter.Seq[*Copy] {
	return func(yield func(*Copy) bool) {
		var c Copy
		for n := range t.used() {
			if t.copy(n, &c) && !yield(&c) {
				return
			}
		}
	}
}

func (w *Writer) place(c *Copy, now Tick) Outcome {
	var f Flow
	c.Hashes = [2]Hash{w.Hash(&c.Tuples[Client]), w.Hash(&c.Tuples[Backend])}
	outcome := w.Insert(&c.Spec, now, &f)
	if outcome == Inserted {
		w.space.assured.set(f.entry.slot(), c.Status.State().Assured())
		w.slots[f.entry.slot()].agree(c.Seen)
	}
	return outcome
}

// agree sets the time of the last packet to one that other tables know.
func (s *slot) agree(seen Tick) {
	atomic.StoreUint32(&s.seen, uint32(seen))
	atomic.StoreUint32(&s.told, uint32(seen))
}

const (
	// Two tables know the time of one packet only to within this,
	jitter = 3 << tickShift * time.Nanosecond
	// and news of a close may cross a packet that came this much later.
	slack = time.Second
)

// Merge brings in a flow as another table has it. Of two that cannot both be, the one with the later
// packet stays. It returns Full rather than add a flow unless room is set, and Exists if it needs to add none.
func (w *Writer) Merge(c *Copy, now Tick, room bool) Outcome {
	var f Flow
	client, reply, open := &c.Tuples[Client], &c.Tuples[Backend], c.Status.State() < Closed
	if w.Find(client, w.Hash(client), &f) {
		newer := w.Idle(&f, c.Seen)
		if w.spent(&f) {
			newer = slack
		} else if f.Target == c.Target && f.Status().Action() == c.Status.Action() && (!c.Status.Action().Translates() || f.Other.Dst() == reply.Dst()) {
			w.update(&f, c, newer)
			return Exists
		}
		if f.Status().State().Finished() {
			newer += jitter
		}
		if !open || newer <= 0 || !w.Remove(&f, Orphaned) {
			return Exists
		}
	}
	switch {
	case !open:
		return Exists
	case !room:
		return Full
	case c.Status.Action().Translates() && w.Find(reply, w.Hash(reply), &f):
		if f.Status().State().Assured() && !w.spent(&f) && w.Idle(&f, c.Seen) <= 0 || !w.Remove(&f, Evicted) {
			return ReplyTaken
		}
	}
	return w.place(c, now)
}

// spent reports whether f could carry no more packets.
func (t *Table) spent(f *Flow) bool {
	_, health := t.Target(f.Target)
	return health == Gone || f.Status().State() == TimedOut
}

func (w *Writer) update(f *Flow, c *Copy, newer time.Duration) {
	if newer > 0 {
		w.slots[f.entry.slot()].agree(c.Seen)
	}
	if f.Back == 0 {
		w.SetBack(f, c.Back)
	}
	allowance := slack
	if f.Status().State().Finished() && c.Status.State().Open() {
		allowance = jitter
	}
	if next := f.Status().merge(c.Status); newer > -allowance && next != f.Status() {
		w.move(f.entry.slot(), f.control, next) // or else a packet has just told better
	}
}

// merge returns the status after news from a table that may see only the other direction.
func (s Status) merge(news Status) Status {
	closing := func(s State) bool { return s >= FinSent && s <= Closing || s == Closed }
	switch own, other := s.State(), news.State(); {
	case own.Assured() && !other.Assured() && !other.Finished():
		return s
	case own == Closed || !closing(own) || !closing(other): // a closed flow's tuples may be in use again
		return news
	case max(own, other) < Closing && s.side() != news.side(): // each has seen one FIN, and the last ACK has passed by now
		return s.to(Closed, 0, 0)
	case own > other:
		return s
	}
	return news
}
