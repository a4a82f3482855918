package flow

import (
	"iter"
	"math/bits"
	"sync/atomic"
	"time"
)

// A journal has a bit for each slot of which other tables should hear. So it cannot
// overflow, and a Writer never waits for whoever reads it.
type journal struct {
	kept  atomic.Bool
	noted bitmap
	// owed marks the slots of flows that an absent table may have.
	owing atomic.Bool
	owed  bitmap
}

// RetainClosed says that another table, which has this one's flows, hears no more of them. Those of them that close are
// kept as long as it would take them for open, or until ReleaseClosed.
func (t *Table) RetainClosed() {
	t.journal.owing.Store(true)
	for word := range t.journal.owed {
		t.journal.owed[word].Or(t.space.used[word].Load())
	}
}

// ReleaseClosed undoes RetainClosed.
func (t *Table) ReleaseClosed() {
	if t.journal.owing.Swap(false) {
		t.journal.owed.clear()
	}
}

func (t *Table) owes(f *Flow) bool {
	state := f.Status().State()
	return t.journal.owing.Load() && (state.Finished() || state == Closing) && t.journal.owed.has(f.entry.slot())
}

// KeepJournal starts or stops the noting of changes.
func (t *Table) KeepJournal(on bool) {
	t.journal.kept.Store(on)
	t.journal.noted.clear()
}

// Shared reports whether a flow in state s is worth another table's slot.
func (s State) Shared() bool { return s.Assured() || s == Leaving || s == Reset }

func (w *Writer) note(n uint32) {
	if w.journal.kept.Load() && !w.Silent {
		w.journal.noted.set(n, true)
	}
}

// A busy flow is noted this often, or four times within its timeout.
const activityInterval = time.Minute

func (w *Writer) noteActivity(f *Flow, now Tick) {
	if !w.journal.kept.Load() || !f.Status().State().Shared() {
		return
	}
	s := &w.slots[f.entry.slot()]
	if told := atomic.LoadUint32(&s.told); told != atomic.LoadUint32(&s.seen) && now.Sub(Tick(told)) >= min(activityInterval, w.timeout(f)/4) {
		w.note(f.entry.slot())
	}
}

// Changes yields the flows that were noted since the last call, as they are now, each valid until the next.
func (t *Table) Changes() iter.Seq[*Copy] {
	return func(yield func(*Copy) bool) {
		var c Copy
		for word := range t.journal.noted {
			if t.journal.noted[word].Load() == 0 {
				continue
			}
			for noted := t.journal.noted[word].Swap(0); noted != 0; noted &= noted - 1 {
				n := uint32(word*64 + bits.TrailingZeros64(noted))
				if !t.copy(n, &c) {
					continue
				}
				if atomic.StoreUint32(&t.slots[n].told, uint32(c.Seen)); !yield(&c) {
					return
				}
			}
		}
	}
}
