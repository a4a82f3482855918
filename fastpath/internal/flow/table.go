package flow

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/mapped"
	"github.com/weir-lb/weir/fastpath/internal/packet"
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
	Other  packet.Tuple
	Target Ref
	Back   Back
	Side   Side

	control control
	slot    *slot
	number  uint32
}

// Status returns how far the connection had come when f was read.
func (f *Flow) Status() Status { return f.control.status() }

// Left returns how long the flow will last if no more packets come.
func (f *Flow) Left(now Tick) time.Duration {
	return f.Status().State().Timeout() - now.Sub(Tick(atomic.LoadUint32(&f.slot.seen)))
}

// Touch records a packet. The store is plain because an atomic one would stall
// the worker, and the race is harmless: all who write here write the present.
func (f *Flow) Touch(now Tick) {
	if Tick(atomic.LoadUint32(&f.slot.seen)) != now {
		f.slot.seen = uint32(now)
	}
}

// SetBack changes the way to the client.
func (f *Flow) SetBack(b Back) {
	if f.control.sameFlow(control(f.slot.control.Load())) {
		atomic.CompareAndSwapUint64(&f.slot.back, uint64(f.Back), uint64(b))
	}
	f.Back = b
}

// A Table is safe for any number of readers, and of Writers.
type Table struct {
	key     [5]uint64
	index   []bucket
	slots   []slot
	targets []target
	space   *space
}

// New starts an empty table in m, with a fresh secret key.
func New(m Memory) *Table {
	t := &Table{index: mapped.As[bucket](m.Index), slots: mapped.As[slot](m.Slots), targets: mapped.As[target](m.Targets)}
	t.space = newSpace(len(t.slots))
	for i := range t.key {
		t.key[i] = rand.Uint64() // the runtime's ChaCha8, seeded by the kernel
	}
	mapped.As[header](m.Header)[0] = header{version: Version, slots: uint32(len(t.slots)), key: t.key}
	return t
}

// Len counts the flows.
func (t *Table) Len() int { return int(t.space.count.Load()) }

// Cap is the most flows that the table holds.
func (t *Table) Cap() int { return len(t.slots) }

// A Hash places a tuple in the index.
type Hash uint64

// Hash is NH, the universal hash of UMAC, spread by two multiplications. Without
// the key nobody can choose tuples that collide, and BPF has the instructions for it.
func (t *Table) Hash(tuple *packet.Tuple) Hash {
	h := nh(tuple.Meta, t.key[4]) + nh(tuple.Addrs[0], t.key[0])
	if tuple.IPv6() {
		h += nh(tuple.Addrs[1], t.key[1]) + nh(tuple.Addrs[2], t.key[2]) + nh(tuple.Addrs[3], t.key[3])
	}
	h = (h ^ h>>32) * 0x9e3779b97f4a7c15
	h = (h ^ h>>32) * 0x9e3779b97f4a7c15
	return Hash(h ^ h>>32)
}

func nh(word, key uint64) uint64 {
	return uint64(uint32(word)+uint32(key)) * uint64(uint32(word>>32)+uint32(key>>32))
}

func (h Hash) tag() entry { return max(entry(h>>4&0x7f), 1) }

// probe returns the i-th place to try in h's bucket. Most entries sit in the first.
func (h Hash) probe(i int) int { return (int(h) + i) & (bucketEntries - 1) }

func (t *Table) bucketOf(h Hash) int { return int(uint64(h) >> 32 * uint64(len(t.index)) >> 32) }

// Prefetch brings the buckets and then the likely slots of a batch into the
// cache. Its loops are short, so that the processor overlaps their misses.
func (t *Table) Prefetch(hashes []Hash) {
	for _, h := range hashes {
		t.index[t.bucketOf(h)][0].Load()
	}
	for _, h := range hashes {
		b := &t.index[t.bucketOf(h)]
		e := entry(b[h.probe(0)].Load())
		if e.tag() != h.tag() {
			e = entry(b[h.probe(1)].Load())
		}
		t.slots[e.slot()].control.Load()
	}
}

// Find fills f with the flow that has tuple, whose hash is h, on either side.
func (t *Table) Find(tuple *packet.Tuple, h Hash, f *Flow) bool {
	b, tag := &t.index[t.bucketOf(h)], h.tag()
	for i := range bucketEntries {
		e := entry(b[h.probe(i)].Load())
		if e.tag() != tag {
			continue
		}
		s := &t.slots[e.slot()]
		c := control(s.control.Load())
		if !s.holds(e.side(), tuple) || c.status().State() == none {
			continue
		}
		if s.read(e.side(), c, f) {
			f.number = e.slot()
			return true
		}
	}
	return false
}

func (s *slot) holds(side Side, t *packet.Tuple) bool {
	if head := &s.head[side&1]; atomic.LoadUint64(&head.meta) != t.Meta || atomic.LoadUint64(&head.addrs) != t.Addrs[0] {
		return false
	}
	tail := &s.tail[side&1]
	return !t.IPv6() ||
		atomic.LoadUint64(&tail[0]) == t.Addrs[1] && atomic.LoadUint64(&tail[1]) == t.Addrs[2] && atomic.LoadUint64(&tail[2]) == t.Addrs[3]
}

// read copies the slot, and reports whether it still holds the flow that it held at c.
func (s *slot) read(side Side, c control, f *Flow) bool {
	head, tail, other := &s.head[^side&1], &s.tail[^side&1], &f.Other
	other.Meta, other.Addrs[0] = atomic.LoadUint64(&head.meta), atomic.LoadUint64(&head.addrs)
	if other.IPv6() {
		other.Addrs[1], other.Addrs[2], other.Addrs[3] = atomic.LoadUint64(&tail[0]), atomic.LoadUint64(&tail[1]), atomic.LoadUint64(&tail[2])
	} else {
		other.Addrs[1], other.Addrs[2], other.Addrs[3] = 0, 0, 0
	}
	f.Target, f.Back = Ref(atomic.LoadUint64(&s.target)), Back(atomic.LoadUint64(&s.back))
	f.Side, f.control, f.slot = side, c, s
	return c.sameFlow(control(s.control.Load()))
}

func (s *slot) setTuple(side Side, t *packet.Tuple) {
	s.head[side&1].addrs, s.head[side&1].meta = t.Addrs[0], t.Meta
	if t.IPv6() {
		s.tail[side&1] = [3]uint64(t.Addrs[1:])
	}
}
