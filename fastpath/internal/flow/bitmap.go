package flow

import (
	"iter"
	"math/bits"
	"sync/atomic"
)

// A bitmap has a bit for each slot.
type bitmap []atomic.Uint64

// set reports whether it changed the bit.
func (b bitmap) set(n uint32, on bool) bool {
	word, bit := &b[n/64], uint64(1)<<(n%64)
	for {
		old := word.Load()
		if (old&bit != 0) == on {
			return false
		}
		if word.CompareAndSwap(old, old^bit) {
			return true
		}
	}
}

func (b bitmap) has(n uint32) bool { return b[n/64].Load()>>(n%64)&1 != 0 }

func (b bitmap) clear() {
	for word := range b {
		b[word].Store(0)
	}
}

func (b bitmap) all() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for word := range b {
			for set := b[word].Load(); set != 0; set &= set - 1 {
				if !yield(uint32(word*64 + bits.TrailingZeros64(set))) {
					return
				}
			}
		}
	}
}
