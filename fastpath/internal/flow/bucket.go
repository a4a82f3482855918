package flow

import (
	"math/bits"
	"sync/atomic"

	"github.com/weir-lb/weir/fastpath/internal/mapped"
)

// A matches is a set of places in a bucket: the even ones in its low half, the odd ones in its high half.
type matches uint64

// tagged returns the places whose entries have the tag. Every miss and every insertion comes here,
// so it compares two entries at a time, without a branch.
func (b *bucket) tagged(tag entry) matches {
	const both = 1<<32 | 1 // multiplying by it repeats a value for the two entries of a pair
	pairs := mapped.Cast[[bucketEntries / 2]atomic.Uint64](b)
	want := uint64(tag) * both
	// differ sets bit 7+i in each half of pair i that has another tag.
	// Adding 127 to seven bits carries, unless they are zero.
	differ := func(i int) uint64 {
		return ((pairs[i].Load()>>tagShift^want)&(both*0x7f) + both*0x7f) & (both << 7) << i
	}
	others := differ(0) | differ(1) | differ(2) | differ(3) | differ(4) | differ(5) | differ(6) | differ(7)
	return matches(^others >> 7 & (both * 0xff))
}

// first returns the entry at one of the places, and rest returns the others.
func (m matches) first(b *bucket) entry {
	bit := bits.TrailingZeros64(uint64(m))
	return entry(b[(bit<<1|bit>>5)%bucketEntries].Load())
}

func (m matches) rest() matches { return m & (m - 1) }

// add puts e in the first empty place that h probes, and returns that.
func (b *bucket) add(h Hash, e entry) (place int, ok bool) {
	for i := range bucketEntries {
		place = h.probe(i)
		if b[place].Load() != 0 {
			continue
		}
		if b[place].CompareAndSwap(0, uint32(e)) {
			return place, true
		}
	}
	return 0, false
}
