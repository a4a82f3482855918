package flow

import (
	"sync/atomic"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// MaxBatch is the most queries that Lookup takes at once.
const MaxBatch = 64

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
	index, slots := t.entries, t.slots

	ipv6 := false
	for i, q := range queries {
		h := spread(t.sumHead(&q.Tuple))
		if q.Tuple.IPv6() {
			h, ipv6 = t.Hash(&q.Tuple), true
		}
		q.Hash, places[i] = h, uint32(t.bucketOf(h)*bucketEntries+h.probe(0))
	}
	for i := range queries {
		entries[i] = entry(index[places[i]].Load())
	}
	for i, q := range queries {
		if entries[i].tag() != q.Hash.tag() {
			entries[i] = t.firstTagged(q.Hash)
		}
	}
	for _, e := range entries[:len(queries)] {
		slots[e.slot()].control.Load()
	}
	if ipv6 {
		for _, e := range entries[:len(queries)] {
			atomic.LoadUint64(&slots[e.slot()].tail[0][0])
		}
	}

	for i, q := range queries {
		e := entries[i]
		s := &slots[e.slot()]
		c := control(s.control.Load())
		found := s.holdsHead(e.side(), &q.Tuple) && c.status().State() != none
		if found {
			s.readHead(e, c, &q.Flow)
			if q.Tuple.IPv6() {
				found = s.holdsTail(e.side(), &q.Tuple)
				s.readTail(&q.Flow)
			}
			found = found && s.still(c)
		}
		if !found { // seldom with an entry: another tuple has the same tag
			q.Found = e != 0 && t.Find(&q.Tuple, q.Hash, &q.Flow)
			if s = &slots[q.Flow.entry.slot()]; !q.Found {
				continue
			}
		}
		q.Found = true
		s.touch(now)
	}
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
		if c := control(s.control.Load()); s.holds(e.side(), tuple) && s.read(e, c, f) {
			return true
		}
	}
	return false
}
