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
}

// KeepJournal starts or stops the noting of changes.
func (t *Table) KeepJournal(on bool) {
	t.journal.kept.Store(on)
	for word := range t.journal.noted {
		t.journal.noted[word].Store(0)
	}
}

// Shared reports whether a flow in state s is worth another table's slot.
func (s State) Shared() bool { return s.Proven() || s == Leaving || s == Reset }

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
	if told := s.told.Load(); told != atomic.LoadUint32(&s.seen) && now.Sub(Tick(told)) >= min(activityInterval, w.timeout(f)/4) {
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
				if t.slots[n].told.Store(uint32(c.Seen)); !yield(&c) {
					return
				}
			}
		}
	}
}
