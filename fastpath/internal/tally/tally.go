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

// A Table is a set-associative cache of counts. A key may be in either of two sets, and a new one takes the
// emptier, so that nearly all entries fill before any set does. Two who race to add a key may give it two entries.
type Table struct {
	sets []set
}

type set [ways]atomic.Uint64

// New returns a Table with so many entries of 8 bytes, which cost memory only once they are used.
func New(entries int) (*Table, error) {
	t := new(Table)
	sets, err := mapped.New[set](t, max(entries/ways, 2))
	t.sets = sets
	return t, err
}

// setsOf returns two different ones.
func (t *Table) setsOf(key Key) [2]*set {
	n := uint64(len(t.sets))
	first := uint64(key) >> 32 * n >> 32
	second := first + 1 + uint64(uint32(key))*(n-1)>>32
	if second >= n {
		second -= n
	}
	return [2]*set{&t.sets[first], &t.sets[second]}
}

// Count returns that of a key.
func (t *Table) Count(key Key) (n int) {
	for _, s := range t.setsOf(key) {
		for i := range s {
			if e := entry(s[i].Load()); e.is(key) {
				n += e.count()
			}
		}
	}
	return n
}

// Add changes a key's count by +1 or -1. Nothing is taken from a key that has been forgotten.
func (t *Table) Add(key Key, change int) {
	for {
		place, old := t.placeFor(key)
		next := old + entry(change)
		if !old.is(key) {
			if change < 0 {
				return
			}
			next = entry(key)<<countBits | 1
		}
		if place.CompareAndSwap(uint64(old), uint64(next)) {
			return
		}
	}
}

// placeFor returns the key's entry, or else the one with the lowest count. Of free ones, it returns the
// first in either set. Sets fill from the front, so that is in the emptier.
func (t *Table) placeFor(key Key) (place *atomic.Uint64, found entry) {
	sets := t.setsOf(key)
	for i := range 2 * ways {
		candidate := &sets[i%2][i/2]
		e := entry(candidate.Load())
		if e.is(key) {
			return candidate, e
		}
		if place == nil || e.count() < found.count() {
			place, found = candidate, e
		}
	}
	return place, found
}
