// Package limit keeps a token bucket for each source, in bounded memory, for
// one worker, and single buckets for all workers. It knows nothing of what a token buys.
package limit

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A Rule is one worker's share of a rate and a burst.
type Rule struct {
	scope    uint64
	interval time.Duration // in which a source earns one token
	slack    time.Duration // in which it earns the rest of its burst
}

// NewRule divides a limit among workers, fractions included; a bucket holds at
// least one token. Equal rules with one scope draw on the same buckets.
func NewRule(scope uint64, perSecond, burst, workers int) Rule {
	if perSecond == 0 {
		return Rule{}
	}
	r := Rule{
		interval: time.Second * time.Duration(workers) / time.Duration(perSecond),
		slack:    time.Second * time.Duration(max(burst-workers, 0)) / time.Duration(perSecond),
	}
	// A debt that was run up under one rate means nothing under another.
	r.scope = scope ^ mix(uint64(r.interval)^0x9e3779b97f4a7c15, uint64(r.slack)^0xbf58476d1ce4e5b9)
	return r
}

// Active reports whether r limits anything. Only such a Rule is worth asking.
func (r *Rule) Active() bool { return r.interval != 0 }

const (
	sets = 1 << 14
	ways = 4 // a set is one cache line
)

// A bucket is stored as the time at which it will be full again, which keeps
// fractions of a token exactly and needs no refilling.
type bucket struct {
	source Source
	fullAt time.Duration
}

// A Limiter tracks the 65,536 or so sources whose buckets are emptiest.
type Limiter struct {
	sets [sets][ways]bucket
	key  [4]uint64
}

// New returns a Limiter with a secret hash key.
func New() *Limiter {
	return &Limiter{key: [4]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64()}}
}

// A Source names a bucket.
type Source uint64

// Source returns the bucket of t's sender under r. An IPv6 sender is its /64.
func (l *Limiter) Source(r *Rule, t *packet.Tuple) Source {
	addr := t.Addrs[0]
	scope := r.scope
	if !t.IPv6() {
		addr &= 0xffffffff
		scope = ^scope // so that no IPv6 prefix shares the bucket
	}
	return Source(mix(mix(addr^l.key[0], scope^l.key[1])^l.key[2], l.key[3]))
}

// Prefetch brings the buckets of a batch into the cache.
func (l *Limiter) Prefetch(sources []Source) {
	for _, s := range sources {
		atomic.LoadUint64((*uint64)(&l.sets[s%sets][0].source)) // atomic only so that the compiler keeps it
	}
}

// Allow takes a token from a source's bucket, if it has one.
func (l *Limiter) Allow(r *Rule, source Source, now time.Duration) bool {
	set := &l.sets[source%sets]
	for i := range set {
		if b := &set[i]; b.source == source {
			if b.fullAt-now > r.slack {
				return false
			}
			b.fullAt = max(b.fullAt, now) + r.interval
			return true
		}
	}
	// A new source replaces the fullest bucket, so a flood of sources that send
	// once each cannot push out one that is being limited. The way goes in the low
	// bits of the minimum, since a flood would make a branch here unpredictable.
	fullest := min(set[0].fullAt<<2, set[1].fullAt<<2|1, set[2].fullAt<<2|2, set[3].fullAt<<2|3)
	set[fullest&3] = bucket{source, now + r.interval}
	return true
}

// Empty reports whether Allow would refuse.
// Any goroutine may ask, and at worst gets an answer that is a moment old.
//
//go:norace
func (l *Limiter) Empty(r *Rule, source Source, now time.Duration) bool {
	for _, b := range &l.sets[source%sets] {
		if b.source == source {
			return b.fullAt-now > r.slack
		}
	}
	return false
}

func mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}
