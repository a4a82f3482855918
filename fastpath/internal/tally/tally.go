// Package tally counts by key, in bounded memory that all workers share without a lock. It knows nothing of
// what is counted.
//
// A count is never too high. Where too many keys meet, the one with the lowest count is forgotten.
package tally

import (
	"sync/atomic"

	"github.com/weir-lb/weir/fastpath/internal/mapped"
)

// An entry is the low bits of a key over its count. With a count of zero it is free.
type entry uint64

const (
	countBits = 25
	countMask = 1<<countBits - 1

	ways = 8 // a set is one cache line
)

func (e entry) count() int      { return int(e & countMask) }
func (e entry) is(key Key) bool { return e.count() != 0 && e&^countMask == entry(key)<<countBits }

// A Key is a hash with a secret key, so that nobody can aim at another's count.
type Key uint64

// A Table is a set-associative cache of counts. Two who race to add a key may give it two entries.
type Table struct {
	sets [][ways]atomic.Uint64
}

// New returns a Table with so many entries of 8 bytes, which cost memory only once they are used.
func New(entries int) (*Table, error) {
	t := new(Table)
	sets, err := mapped.New[[ways]atomic.Uint64](t, max(entries/ways, 1))
	t.sets = sets
	return t, err
}

func (t *Table) setOf(key Key) *[ways]atomic.Uint64 {
	return &t.sets[uint64(key)>>32*uint64(len(t.sets))>>32]
}

// Count returns that of a key.
func (t *Table) Count(key Key) (n int) {
	set := t.setOf(key)
	for i := range set {
		if e := entry(set[i].Load()); e.is(key) {
			n += e.count()
		}
	}
	return n
}

// Increment adds one to a key's count.
func (t *Table) Increment(key Key) {
	set := t.setOf(key)
	for {
		way, old := placeFor(set, key)
		next := entry(key)<<countBits | 1
		if old.is(key) {
			next = old + 1
		}
		if set[way].CompareAndSwap(uint64(old), uint64(next)) {
			return
		}
	}
}

// placeFor returns the key's entry, or else the one with the lowest count.
func placeFor(set *[ways]atomic.Uint64, key Key) (way int, found entry) {
	found = countMask
	for i := range set {
		e := entry(set[i].Load())
		if e.is(key) {
			return i, e
		}
		if e.count() < found.count() {
			way, found = i, e
		}
	}
	return way, found
}

// Decrement takes one from a key's count, unless the key has been forgotten.
func (t *Table) Decrement(key Key) {
	set := t.setOf(key)
	for {
		way, old := placeFor(set, key)
		if !old.is(key) {
			return
		}
		if set[way].CompareAndSwap(uint64(old), uint64(old-1)) {
			return
		}
	}
}
