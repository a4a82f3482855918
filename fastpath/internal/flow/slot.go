package flow

import (
	"sync/atomic"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// The head and tail halves of these operations are small enough to be inlined in readAll.

func (s *slot) holds(side Side, t *packet.Tuple) bool {
	return s.headDiffers(side, t) == 0 && (!t.IPv6() || s.tailDiffers(side, t) == 0)
}

func (s *slot) headDiffers(side Side, t *packet.Tuple) uint64 {
	head := &s.head[side&1]
	return (atomic.LoadUint64(&head.meta) ^ t.Meta) | (atomic.LoadUint64(&head.addrs) ^ t.Addrs[0])
}

func (s *slot) tailDiffers(side Side, t *packet.Tuple) uint64 {
	tail := &s.tail[side&1]
	return (atomic.LoadUint64(&tail[0]) ^ t.Addrs[1]) | (atomic.LoadUint64(&tail[1]) ^ t.Addrs[2]) | (atomic.LoadUint64(&tail[2]) ^ t.Addrs[3])
}

// read copies the slot that e names, and reports whether it held one live flow from c until now.
func (s *slot) read(e entry, c control, f *Flow) bool {
	s.readHead(e, c, f)
	if f.Other.IPv6() {
		s.readTail(f)
	}
	return c.status().State() != none && c.sameFlow(control(s.control.Load()))
}

func (s *slot) readHead(e entry, c control, f *Flow) {
	head := &s.head[^e&1]
	f.Other.Meta, f.Other.Addrs[0] = atomic.LoadUint64(&head.meta), atomic.LoadUint64(&head.addrs)
	f.Target, f.Back = Ref(atomic.LoadUint64(&s.target)), Back(atomic.LoadUint64(&s.back))
	f.entry, f.control = e, c
}

func (s *slot) readTail(f *Flow) {
	tail, addrs := &s.tail[^f.entry&1], &f.Other.Addrs
	addrs[1], addrs[2], addrs[3] = atomic.LoadUint64(&tail[0]), atomic.LoadUint64(&tail[1]), atomic.LoadUint64(&tail[2])
}

// The store is plain because an atomic one would stall the worker, and the race
// is harmless: all who write here write the present.
func (s *slot) touch(now Tick) {
	if Tick(atomic.LoadUint32(&s.seen)) != now {
		s.seen = uint32(now)
	}
}

func (s *slot) setTuple(side Side, t *packet.Tuple) {
	s.head[side&1].addrs, s.head[side&1].meta = t.Addrs[0], t.Meta
	if t.IPv6() {
		s.tail[side&1] = [3]uint64(t.Addrs[1:])
	}
}
