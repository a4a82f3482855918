package flow

import (
	"math/bits"
	"sync/atomic"

	"github.com/weir-lb/weir/fastpath/internal/mapped"
)

// A matches is a set of places in a bucket: the even ones in its low half, the odd ones in its high half.
type matches uint64

// tagged returns the places whose entries have the tag. It compares two at a time, without a branch.
func (b *bucket) tagged(tag entry) matches {
	const ones = 1<<32 | 1
	pairs, want := mapped.Cast[[bucketEntries / 2]atomic.Uint64](b), uint64(tag)*ones
	differ := func(i int) uint64 { // adding 127 to seven bits carries, unless they are zero
		return ((pairs[i].Load()>>tagShift^want)&(ones*0x7f) + ones*0x7f) & (ones << 7) << i
	}
	return matches(^(differ(0) | differ(1) | differ(2) | differ(3) | differ(4) | differ(5) | differ(6) | differ(7)) >> 7 & (ones * 0xff))
}

// first returns the entry at one of the places, and rest returns the others.
func (m matches) first(b *bucket) entry {
	bit := bits.TrailingZeros64(uint64(m))
	return entry(b[(bit<<1|bit>>5)%bucketEntries].Load())
}

func (m matches) rest() matches { return m & (m - 1) }
