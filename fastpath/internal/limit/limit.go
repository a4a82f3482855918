// Package limit keeps a token bucket for each source, in bounded memory, for
// one worker. It knows nothing of what a token buys.
package limit

import (
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A Rule is one worker's share of a rate and a burst. The zero Rule allows everything.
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

const (
	sets = 1 << 14
	ways = 4 // a set is one cache line
)

// A bucket is stored as the time at which it will be full again, which keeps
// fractions of a token exactly and needs no refilling.
type bucket struct {
	source uint64
	fullAt time.Duration
}

// A Limiter tracks the 65,536 or so sources that owe the most.
type Limiter struct {
	sets [sets][ways]bucket
	key  [4]uint64
}

// New returns a Limiter with a secret hash key.
func New() *Limiter {
	return &Limiter{key: [4]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64()}}
}

// Allow takes a token from the bucket of t's source, if it has one. An IPv6 source is its /64.
func (l *Limiter) Allow(r *Rule, t *packet.Tuple, now time.Duration) bool {
	if r.interval == 0 {
		return true
	}
	scope := r.scope
	if t.IPv6() {
		scope = ^scope
	}
	source := mix(mix(t.Src().Head^l.key[0], scope^l.key[1])^l.key[2], l.key[3])

	// A new source replaces the fullest bucket, so a flood of sources that
	// send once each cannot push out one that is being held back.
	set := &l.sets[source%sets]
	b := &set[0]
	for i := range set {
		if set[i].source == source {
			b = &set[i]
			break
		}
		if set[i].fullAt < b.fullAt {
			b = &set[i]
		}
	}
	if b.source != source {
		*b = bucket{source: source}
	}
	if b.fullAt-now > r.slack {
		return false
	}
	b.fullAt = max(b.fullAt, now) + r.interval
	return true
}

func mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}
