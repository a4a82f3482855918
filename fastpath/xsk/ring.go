package xsk

import (
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A Frame is a packet's place in the UMEM. It has the layout of the kernel's xdp_desc.
type Frame struct {
	addr uint64
	// Len is the packet's length in bytes.
	Len     uint32
	options uint32
}

// More reports whether the packet goes on in the next frame.
func (f Frame) More() bool { return f.options&unix.XDP_PKT_CONTD != 0 }

// Fill and completion rings carry bare addresses.
type entry interface{ Frame | uint64 }

// A ring is a queue with one producer and one consumer, of which the kernel is
// one. Each side writes only its own index. Entries are written before the
// producer's index is stored, and read before the consumer's is: Go's atomics
// give those stores and the matching loads release and acquire order.
//
// No ring here can overflow, because a Socket never has more frames on their
// way in, or out, than its rings hold. Producers therefore never read the
// consumer's index.
type ring[E entry] struct {
	entries  []E
	producer *atomic.Uint32
	consumer *atomic.Uint32
	flags    *atomic.Uint32 // written by the kernel
	next     uint32         // our own index, ahead of the shared one until published
	memory   []byte
}

func (r *ring[E]) mmap(fd int, page int64, offsets unix.XDPRingOffset, size int) (err error) {
	length := int(offsets.Desc) + size*sizeOf[E]()
	r.memory, err = unix.Mmap(fd, page, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return fmt.Errorf("map ring: %w", err)
	}
	r.entries = entriesAt[E](r.memory, offsets.Desc, size)
	r.producer = wordAt(r.memory, offsets.Producer)
	r.consumer = wordAt(r.memory, offsets.Consumer)
	r.flags = wordAt(r.memory, offsets.Flags)
	return nil
}

// advance returns the entry at our index, to be written or read, and moves past it.
func (r *ring[E]) advance() *E {
	e := &r.entries[r.next&uint32(len(r.entries)-1)]
	r.next++
	return e
}

// publish hands the entries that we produced to the kernel.
func (r *ring[E]) publish() {
	if r.producer.Load() != r.next {
		r.producer.Store(r.next)
	}
}

// peek returns the entry that is n past our index.
func (r *ring[E]) peek(n int) E { return r.entries[(r.next+uint32(n))&uint32(len(r.entries)-1)] }

// available counts the entries that the kernel has produced for us.
func (r *ring[E]) available() int { return int(r.producer.Load() - r.next) }

// release hands the entries that we consumed back to the kernel.
func (r *ring[E]) release() { r.consumer.Store(r.next) }

func (r *ring[E]) needsWakeup() bool { return r.flags.Load()&unix.XDP_RING_NEED_WAKEUP != 0 }
