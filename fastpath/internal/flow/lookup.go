package flow

import (
	"math/bits"
	"sync/atomic"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// MaxBatch is the most queries that Lookup takes at once.
const MaxBatch = 64

// So many slots fit a core's cache, and are not worth a prefetch.
const cachedSlots = 2048

// A Query is a packet, and what Lookup found for it.
type Query struct {
	packet.Packet
	Hash  Hash
	Flow  Flow
	Found bool
}

// Lookup finds the flows of a batch, and records that they were seen.
//
// Every step that can miss the cache has a loop of its own. The loops are short
// and hardly branch, so the processor has many misses in flight at once.
func (t *Table) Lookup(queries []*Query, now Tick) {
	var (
		places  [MaxBatch]uint32
		entries [MaxBatch]entry
	)
	queries = queries[:min(len(queries), MaxBatch)]
	t.hashAll(queries, &places)

	index, slots := t.entries, t.slots
	for i := range queries {
		entries[i] = entry(index[places[i]].Load())
	}
	for i, q := range queries {
		if entries[i].tag() != q.Hash.tag() {
			entries[i] = t.firstTagged(q.Hash)
		}
	}
	if t.Len() > cachedSlots {
		prefetchSlots(slots, queries, &entries)
	}

	// What is left is rare: another tuple with the same tag, or a slot that changed under us.
	for left := readAll(queries, &entries, slots, now); left != 0; left &= left - 1 {
		q := queries[bits.TrailingZeros64(left)]
		q.Found = t.Find(&q.Tuple, q.Hash, &q.Flow)
		if q.Found {
			slots[q.Flow.entry.slot()].touch(now)
		}
	}
}

// prefetchSlots has loads stand in for a prefetch, which Go lacks.
func prefetchSlots(slots []slot, queries []*Query, entries *[MaxBatch]entry) {
	var (
		flags packet.Flags
		metas packet.Tuple
	)
	for _, q := range queries {
		flags |= q.Flags
		metas.Meta |= q.Tuple.Meta
	}
	if flags&packet.ACK == 0 && !metas.IPv6() {
		for _, e := range entries[:len(queries)] {
			slots[e.slot()].control.Load()
		}
		return
	}
	for _, e := range entries[:len(queries)] { // both cache lines
		s := &slots[e.slot()]
		s.control.Load()
		atomic.LoadUint64(&s.tail[0][0])
	}
}

// hashAll gives each query its hash and its first place in the index.
func (t *Table) hashAll(queries []*Query, places *[MaxBatch]uint32) {
	for i, q := range queries {
		sum := t.sumHead(&q.Tuple)
		if q.Tuple.IPv6() {
			sum += t.sumTail(&q.Tuple)
		}
		h := spread(sum)
		q.Hash = h
		places[uint(i)%MaxBatch] = uint32(t.bucketOf(h)*bucketEntries + h.probe(0))
	}
}

// readAll tries one entry for each query, and returns a bit for each that it could not settle.
// It makes no calls, which keeps its variables in registers.
func readAll(queries []*Query, entries *[MaxBatch]entry, slots []slot, now Tick) (left uint64) {
	for i, q := range queries {
		e := entries[uint(i)%MaxBatch]
		q.Found = e != 0
		if e == 0 {
			continue
		}
		s := &slots[e.slot()]
		c := control(s.control.Load())
		s.readHead(e, c, &q.Flow)
		differs := s.headDiffers(e.side(), &q.Tuple)
		if q.Tuple.EitherIPv6(&q.Flow.Other) {
			s.readTail(&q.Flow)
			if q.Tuple.IPv6() {
				differs |= s.tailDiffers(e.side(), &q.Tuple)
			}
		}
		if differs != 0 || c&stateMask == 0 || control(s.control.Load()) != c {
			left |= 1 << (uint(i) % MaxBatch)
			continue
		}
		s.touch(now)
	}
	return left
}

func (t *Table) firstTagged(h Hash) entry {
	b := &t.index[t.bucketOf(h)]
	if m := b.tagged(h.tag()); m != 0 {
		return m.first(b)
	}
	return 0
}

// Prefetch brings what Find would read for each of a batch of hashes into the cache.
func (t *Table) Prefetch(hashes []Hash) {
	var entries [MaxBatch]entry
	for _, h := range hashes {
		t.index[t.bucketOf(h)][0].Load()
	}
	for i, h := range hashes {
		entries[i%MaxBatch] = entry(t.index[t.bucketOf(h)][h.probe(0)].Load())
		if entries[i%MaxBatch].tag() != h.tag() {
			entries[i%MaxBatch] = 0
		}
	}
	for _, e := range entries[:len(hashes)] {
		t.slots[e.slot()].control.Load()
	}
}

// Find fills f with the flow that has tuple, whose hash is h, on either side.
func (t *Table) Find(tuple *packet.Tuple, h Hash, f *Flow) bool {
	b := &t.index[t.bucketOf(h)]
	for m := b.tagged(h.tag()); m != 0; m = m.rest() {
		e := m.first(b)
		s := &t.slots[e.slot()]
		c := control(s.control.Load())
		if !s.holds(e.side(), tuple) {
			continue
		}
		if live := s.read(e, c, f); live {
			return true
		}
	}
	return false
}
