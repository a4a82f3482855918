package flow

import (
	"sync/atomic"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// These operations come in a head and a tail half, so that each is small enough to be inlined in readAll.

func (s *slot) holds(side Side, t *packet.Tuple) bool {
	return s.headDiffers(side, t) == 0 && (!t.IPv6() || s.tailDiffers(side, t) == 0)
}

func (s *slot) headDiffers(side Side, t *packet.Tuple) uint64 {
	head := &s.head[side&1]
	return (atomic.LoadUint64(&head.meta) ^ t.Meta) | (atomic.LoadUint64(&head.addrs) ^ t.Addrs[0])
}

func (s *slot) tailDiffers(side Side, t *packet.Tuple) uint64 {
	tail := &s.tail[side&1]
	return (atomic.LoadUint64(&tail[0]) ^ t.Addrs[1]) |
		(atomic.LoadUint64(&tail[1]) ^ t.Addrs[2]) |
		(atomic.LoadUint64(&tail[2]) ^ t.Addrs[3])
}

// read copies the slot that e names, and reports whether it held one live flow from c until now.
func (s *slot) read(e entry, c control, f *Flow) bool {
	s.readHead(e, c, f)
	if f.Other.IPv6() {
		s.readTail(f)
	}
	return c.status().State() != none && c.sameFlow(control(s.control.Load()))
}

// readBoth is read for slot n as each of its sides sees it.
func (s *slot) readBoth(n uint32, c control, client, backend *Flow) bool {
	if live := s.read(entryOf(n, Client), c, client); !live {
		return false
	}
	return s.read(entryOf(n, Backend), c, backend)
}

func (s *slot) readHead(e entry, c control, f *Flow) {
	head := &s.head[^e&1] // of the other side
	f.Other.Meta = atomic.LoadUint64(&head.meta)
	f.Other.Addrs[0] = atomic.LoadUint64(&head.addrs)
	f.Target = Ref(atomic.LoadUint64(&s.target))
	f.Back = Back(atomic.LoadUint64(&s.back))
	f.entry = e
	f.control = c
}

func (s *slot) readTail(f *Flow) {
	tail := &s.tail[^f.entry&1]
	f.Other.Addrs[1] = atomic.LoadUint64(&tail[0])
	f.Other.Addrs[2] = atomic.LoadUint64(&tail[1])
	f.Other.Addrs[3] = atomic.LoadUint64(&tail[2])
}

// touch records a packet. Its store is plain because an atomic one would stall the
// worker, and the race is harmless: all who write here write the present.
func (s *slot) touch(now Tick) {
	if Tick(atomic.LoadUint32(&s.seen)) != now {
		s.seen = uint32(now)
	}
}

// setSynced sets the time of the last packet to one that the peers know.
func (t *Table) setSynced(n uint32, seen Tick) {
	atomic.StoreUint32(&t.slots[n].seen, uint32(seen))
	atomic.StoreUint32(&t.extensions[n].synced, uint32(seen))
}

// tuple may be torn, unless the caller then finds the control word unchanged.
func (s *slot) tuple(side Side) packet.Tuple {
	var opposite Flow
	s.readHead(entry(side^1), 0, &opposite)
	if opposite.Other.IPv6() {
		s.readTail(&opposite)
	}
	return opposite.Other
}

func (s *slot) setTuple(side Side, t *packet.Tuple) {
	s.head[side&1].addrs = t.Addrs[0]
	s.head[side&1].meta = t.Meta
	if t.IPv6() {
		s.tail[side&1] = [3]uint64(t.Addrs[1:])
	}
}
