// Package xsk moves frames through AF_XDP sockets. It knows nothing of what
// the frames hold, nor of the XDP program that feeds the sockets.
//
// A UMEM and its sockets belong to one goroutine, except where a method says
// otherwise. Each frame that Receive or Alloc hands out must come back exactly
// once, through Send or Free.
package xsk

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A UMEM is a pool of frames, shared by one socket on each of several queues.
// It holds enough for all their rings to be full at once.
type UMEM struct {
	// Sockets are in the order of the queues given to Open.
	Sockets []*Socket

	config    Config
	memory    []byte
	chunk     uint64
	chains    bool
	free      []uint64 // a stack, so the frames in use stay in the cache
	freeCount atomic.Int64

	mu        sync.Mutex // between Remove and Frames
	abandoned int        // frames that went with removed sockets
}

// ErrLockedMemory means that RLIMIT_MEMLOCK has no room for the UMEM.
var ErrLockedMemory = errors.New("locked-memory limit reached")

// A QueueError says which queue made Open fail.
type QueueError struct {
	Queue Queue
	Err   error
}

func (e *QueueError) Error() string {
	return fmt.Sprintf("AF_XDP socket on queue %d of interface %d: %v", e.Queue.ID, e.Queue.Ifindex, e.Err)
}

func (e *QueueError) Unwrap() error { return e.Err }

// Open binds a socket to each queue.
// All have the same mode: zero-copy, if config allows it and all their drivers can.
func Open(queues []Queue, config Config) (*UMEM, error) {
	if len(queues) == 0 {
		return nil, errors.New("open AF_XDP sockets: need a queue")
	}
	u, err := open(queues, config.withDefaults())
	if errors.Is(err, ErrNoZeroCopy) && !config.NoFallback {
		config.Copy = true
		return open(queues, config.withDefaults())
	}
	return u, err
}

func open(queues []Queue, config Config) (_ *UMEM, err error) {
	u := &UMEM{config: config, chunk: uint64(config.chunk()), chains: config.Chains()}
	frames := config.frames(queues)
	size := frames * config.chunk()
	u.memory, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("allocate UMEM: %w", err)
	}
	_ = unix.Madvise(u.memory, unix.MADV_HUGEPAGE) // fewer TLB misses, where the kernel allows it
	u.free = make([]uint64, 0, frames)
	for addr := uint64(0); addr < uint64(len(u.memory)); addr += u.chunk {
		u.free = append(u.free, addr)
	}

	for _, queue := range queues {
		if err := u.addSocket(queue); err != nil {
			_ = u.Close()
			return nil, &QueueError{queue, err}
		}
	}
	u.Flush()
	return u, nil
}

// FrameLen is the longest packet that one of this UMEM's frames receives.
func (u *UMEM) FrameLen() int { return u.config.frameCapacity() }

// Holds reports whether the sockets can receive packets of a length. Any goroutine may call it.
func (u *UMEM) Holds(length int) bool { return u.chains || length <= u.FrameLen() }

// Bytes returns f's packet. Its capacity reaches to the end of the frame.
func (u *UMEM) Bytes(f Frame) []byte {
	return u.memory[f.addr : f.addr+uint64(f.Len) : (f.addr|(u.chunk-1))+1]
}

// Chunk returns all the memory around f's packet.
func (u *UMEM) Chunk(f Frame) []byte {
	start := f.addr &^ (u.chunk - 1)
	return u.memory[start : start+u.chunk : start+u.chunk]
}

// Reframe returns f with a packet that has moved within its Chunk, and whose capacity still ends with that.
func (u *UMEM) Reframe(f Frame, packet []byte) Frame {
	return Frame{addr: f.addr&^(u.chunk-1) + u.chunk - uint64(cap(packet)), Len: uint32(len(packet))}
}

// Alloc takes an empty frame from the pool.
func (u *UMEM) Alloc() (Frame, bool) {
	if len(u.free) == 0 {
		return Frame{}, false
	}
	return Frame{addr: u.pop() + headroom}, true
}

// Free returns a frame to the pool.
func (u *UMEM) Free(f Frame) { u.push(f.addr) }

func (u *UMEM) push(addr uint64) { u.free = append(u.free, addr&^(u.chunk-1)) }

func (u *UMEM) pop() uint64 {
	addr := u.free[len(u.free)-1]
	u.free = u.free[:len(u.free)-1]
	return addr
}

// Flush transmits what Send has queued, takes back the frames that have left,
// and gives the kernel new ones to receive into.
func (u *UMEM) Flush() {
	for _, s := range u.Sockets {
		if s.Sends() {
			s.transmit()
			s.complete()
		}
	}
	for _, s := range u.Sockets {
		s.refill()
	}
	if n := int64(len(u.free)); n != u.freeCount.Load() {
		u.freeCount.Store(n)
	}
}

// Remove takes a socket out of the UMEM, and disturbs no other. Any goroutine may then close it. The frames
// on its rings are never used again, since a card may write to them for a while yet.
func (u *UMEM) Remove(s *Socket) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.Sockets = slices.DeleteFunc(u.Sockets, func(other *Socket) bool { return other == s })
	u.abandoned += int(s.fill.next-s.rx.next) + int(s.tx.next-s.completion.next)
}

// Frames says where a UMEM's frames are. While the owner holds none, the parts add up to Total.
type Frames struct {
	Total     int `json:"total"`
	Free      int `json:"free"`
	Receiving int `json:"receiving"`
	Sending   int `json:"sending"`
}

// Frames may be called by any goroutine. It is exact only while the UMEM is idle.
func (u *UMEM) Frames() Frames {
	u.mu.Lock()
	defer u.mu.Unlock()
	f := Frames{Total: len(u.memory)/int(u.chunk) - u.abandoned, Free: int(u.freeCount.Load())}
	for _, s := range u.Sockets {
		received, completed := s.rx.consumer.Load(), s.completion.consumer.Load()
		f.Receiving += int(s.fill.producer.Load() - received)
		if s.Sends() {
			f.Sending += int(s.tx.producer.Load() - completed)
		}
	}
	return f
}

// Close releases the sockets and the frames.
func (u *UMEM) Close() error {
	var errs []error
	for _, s := range u.Sockets {
		errs = append(errs, s.Close())
	}
	return errors.Join(append(errs, unix.Munmap(u.memory))...)
}
