package flow

import (
	"errors"
	"iter"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/mapped"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/tally"
)

// Side is the end of a flow that sent a packet.
type Side uint8

// The two ends.
const (
	Client Side = iota
	Backend
)

// A Flow is a consistent copy of a slot, as seen from one of its tuples.
type Flow struct {
	// Other is the tuple of the opposite direction: the answer that a packet must draw.
	// For IPv4, the address words that it does not use are undefined.
	Other  packet.Tuple
	Target Ref
	Back   Back

	control control
	entry   entry
}

// Side returns the end that sends the tuple by which f was found.
func (f *Flow) Side() Side { return f.entry.side() }

// Status returns how far the connection had come when f was read.
func (f *Flow) Status() Status { return f.control.status() }

// Place returns f's slot, if it has one, and a number that differs from those of the slot's recent flows.
func (f *Flow) Place() (slot, sequence uint32, tracked bool) {
	return f.entry.slot(), f.control.sequence(), f.Status().State() != none
}

// Untracked makes f the flow that spec describes, for one packet and without a slot. It cannot be translated.
func (f *Flow) Untracked(spec *Spec) {
	*f = Flow{Other: spec.Tuples[Backend], Target: spec.Target, control: control(spec.Status.Action())}
}

// A Table is safe for any number of readers, and of Writers.
type Table struct {
	key        [5]uint64
	index      []bucket
	entries    []atomic.Uint32 // the index again, by place
	slots      []slot
	extensions []extension
	targets    []target
	names      []Name
	header     *header

	// The rest ends with the process.
	journal  journal
	space    *space
	settings []atomic.Uint64 // by target, as is the next
	answers  []answerTimes
	owned    []atomic.Int32 // assured flows, by owner
	tally    *tally.Table   // assured flows, by source and by backend
	limits   *tally.Table   // those that count towards a source's limit
}

// New starts an empty table in zeroed memory, with fresh secret keys.
func New(m Memory) (*Table, error) {
	var key [5]uint64
	for i := range key {
		key[i] = rand.Uint64() // the runtime's ChaCha8, seeded by the kernel
	}
	t, err := view(m, key)
	if err != nil {
		return nil, err
	}
	t.header.headerStart = headerStart{version: Version, slots: uint32(len(t.slots)), key: key}
	t.SetCookieKey([2]uint64{rand.Uint64(), rand.Uint64()})
	return t, nil
}

// Each tally has so many entries more than its share of the slots, so that a small table's is never crowded.
const spareTallies = 4096

func view(m Memory, key [5]uint64) (*Table, error) {
	t := &Table{
		key:        key,
		header:     &mapped.As[header](m.Header)[0],
		index:      mapped.As[bucket](m.Index),
		entries:    mapped.As[atomic.Uint32](m.Index),
		slots:      mapped.As[slot](m.Slots),
		extensions: mapped.As[extension](m.Extensions),
		targets:    mapped.As[target](m.Targets),
		names:      mapped.As[Name](m.Names),
	}
	t.space = newSpace(len(t.slots))
	t.journal.changed = make(bitmap, len(t.space.used))
	t.journal.retained = make(bitmap, len(t.space.used))

	var errs [5]error
	t.settings, errs[0] = mapped.New[atomic.Uint64](t, len(t.targets))
	t.answers, errs[1] = mapped.New[answerTimes](t, len(t.targets))
	t.owned, errs[2] = mapped.New[atomic.Int32](t, len(t.targets))
	t.tally, errs[3] = tally.New(len(t.slots)*3/8 + spareTallies) // only its high counts matter
	t.limits, errs[4] = tally.New(len(t.slots)*3/2 + spareTallies)
	return t, errors.Join(errs[:]...)
}

// used yields the slots that have an owner.
func (t *Table) used() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for n := range t.space.used.all() {
			if int(n) >= len(t.slots) || !yield(n) {
				return
			}
		}
	}
}

// Len counts the flows.
func (t *Table) Len() int { return int(t.space.count.Load()) }

// HalfFull reports whether half the slots are in use.
func (t *Table) HalfFull() bool { return 2*t.Len() >= t.Cap() }

// Crowded reports whether new flows evict those that are not assured.
func (t *Table) Crowded() bool { return t.space.count.Load() >= t.space.evictAt }

// Cap is the most flows that the table holds.
func (t *Table) Cap() int { return len(t.slots) }

// Idle returns the time since the last packet of f's flow.
func (t *Table) Idle(f *Flow, now Tick) time.Duration {
	return now.Sub(Tick(atomic.LoadUint32(&t.slots[f.entry.slot()].seen)))
}

// SetBack changes the way to f's client.
func (t *Table) SetBack(f *Flow, b Back) {
	if s := &t.slots[f.entry.slot()]; f.control.sameFlow(control(s.control.Load())) {
		atomic.CompareAndSwapUint64(&s.back, uint64(f.Back), uint64(b))
	}
	f.Back = b
}

// Tuple returns the tuple by which f was found, unless its flow has ended.
func (t *Table) Tuple(f *Flow) (packet.Tuple, bool) {
	var opposite Flow
	live := t.slots[f.entry.slot()].read(f.entry^1, f.control, &opposite)
	return opposite.Other, live
}

// Changed reports whether f's flow has moved on or ended since f was read.
func (t *Table) Changed(f *Flow) bool {
	return control(t.slots[f.entry.slot()].control.Load()) != f.control
}

// Finished reports whether f's flow is Finished by now.
func (t *Table) Finished(f *Flow) bool {
	c := control(t.slots[f.entry.slot()].control.Load())
	return c.sameFlow(f.control) && c.status().State().Finished()
}

// Owner returns the Owner in the Spec from which f's flow was made.
func (t *Table) Owner(f *Flow) uint32 { return atomic.LoadUint32(&t.extensions[f.entry.slot()].owner) }
