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
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A worker on a shared core can lose it for 20 ms. The receive side holds what arrives meanwhile.
	receiveFrames  = 4096
	transmitFrames = 2048

	// The kernel puts this much free space before each packet.
	headroom = unix.XDP_PACKET_HEADROOM

	smallChunk = 2048
	largeChunk = 4096

	// MaxFrameLen is the longest packet that a frame can hold.
	MaxFrameLen = largeChunk - headroom
)

// A Queue is one receive and transmit queue of an interface.
type Queue struct {
	Ifindex int
	ID      int
}

// Config tunes a UMEM and its sockets.
type Config struct {
	// FrameLen is the longest packet to expect. The kernel drops what does not fit. Above
	// MaxFrameLen, which needs HasChains, packets come in chains of frames.
	FrameLen int
	// Copy forbids zero-copy, which generic XDP cannot use.
	Copy bool
	// BusyPoll lets the caller's thread run the driver's queues, in place of interrupts.
	BusyPoll bool
}

func (c Config) chunk() int {
	if !c.Copy || c.FrameLen > smallChunk-headroom {
		return largeChunk
	}
	return smallChunk
}

// MemorySize is how many bytes a UMEM with so many sockets locks in memory.
func (c Config) MemorySize(sockets int) int {
	return sockets * (receiveFrames + transmitFrames) * c.chunk()
}

// A UMEM is a pool of frames, shared by one socket on each of several queues.
// It holds enough for all their rings to be full at once.
type UMEM struct {
	// Sockets are in the order of the queues given to Open.
	Sockets []*Socket

	memory    []byte
	chunk     uint64
	chains    bool
	free      []uint64 // a stack, so the frames in use stay in the cache
	freeCount atomic.Int64
	waker     int
	polled    []unix.PollFd
}

// ErrLockedMemory means that RLIMIT_MEMLOCK has no room for the UMEM.
var ErrLockedMemory = errors.New("locked-memory limit reached")

// Open binds a socket to each queue, in zero-copy mode if all their drivers have it.
func Open(queues []Queue, config Config) (*UMEM, error) {
	if len(queues) == 0 {
		return nil, errors.New("open AF_XDP sockets: need a queue")
	}
	u, err := open(queues, config)
	if errors.Is(err, errMixedDrivers) {
		config.Copy = true
		return open(queues, config)
	}
	return u, err
}

func open(queues []Queue, config Config) (_ *UMEM, err error) {
	u := &UMEM{chunk: uint64(config.chunk()), chains: config.FrameLen > MaxFrameLen}
	if u.waker, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return nil, fmt.Errorf("create eventfd: %w", err)
	}
	defer func() {
		if err != nil {
			_ = u.Close()
		}
	}()

	u.memory, err = unix.Mmap(-1, 0, config.MemorySize(len(queues)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("allocate UMEM: %w", err)
	}
	_ = unix.Madvise(u.memory, unix.MADV_HUGEPAGE) // fewer TLB misses, where the kernel allows it
	for addr := uint64(0); addr < uint64(len(u.memory)); addr += u.chunk {
		u.free = append(u.free, addr)
	}

	for _, queue := range queues {
		s, err := u.addSocket(queue, config)
		if err != nil {
			return nil, fmt.Errorf("AF_XDP socket on queue %d of interface %d: %w", queue.ID, queue.Ifindex, err)
		}
		u.polled = append(u.polled, unix.PollFd{Fd: int32(s.fd), Events: unix.POLLIN})
	}
	u.polled = append(u.polled, unix.PollFd{Fd: int32(u.waker), Events: unix.POLLIN})
	u.Flush()
	return u, nil
}

// FrameLen is the longest packet that this UMEM's frames hold.
func (u *UMEM) FrameLen() int { return int(u.chunk - headroom) }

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
		s.transmit()
		s.complete()
	}
	for _, s := range u.Sockets {
		s.refill()
	}
	if n := int64(len(u.free)); n != u.freeCount.Load() {
		u.freeCount.Store(n)
	}
}

// Wait blocks until a packet may have arrived, Interrupt is called or the
// timeout passes. It returns sooner while frames still need a Flush to leave.
func (u *UMEM) Wait(timeout time.Duration) error {
	for _, s := range u.Sockets {
		if s.backlogged {
			timeout = min(timeout, time.Millisecond)
		}
	}
	if _, err := unix.Poll(u.polled, int(timeout.Milliseconds())); err != nil && !errors.Is(err, unix.EINTR) {
		return fmt.Errorf("poll AF_XDP sockets: %w", err)
	}
	return nil
}

// Interrupt ends the current Wait and all later ones. Any goroutine may call it.
func (u *UMEM) Interrupt() {
	_, _ = unix.Write(u.waker, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // fails only once the count is already huge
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
	f := Frames{Total: len(u.memory) / int(u.chunk), Free: int(u.freeCount.Load())}
	for _, s := range u.Sockets {
		received, completed := s.rx.consumer.Load(), s.completion.consumer.Load()
		f.Receiving += int(s.fill.producer.Load() - received)
		f.Sending += int(s.tx.producer.Load() - completed)
	}
	return f
}

// Close releases the sockets and the frames.
func (u *UMEM) Close() error {
	errs := []error{unix.Close(u.waker)}
	for _, s := range u.Sockets {
		errs = append(errs, s.close())
	}
	if u.memory != nil {
		errs = append(errs, unix.Munmap(u.memory))
	}
	return errors.Join(errs...)
}
