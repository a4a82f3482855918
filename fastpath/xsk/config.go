package xsk

import (
	"cmp"
	"math/bits"

	"golang.org/x/sys/unix"
)

const (
	// A worker on a shared core can lose it for 20 ms. The receive side holds what arrives meanwhile.
	defaultReceiveFrames  = 4096
	defaultTransmitFrames = 2048

	// The kernel puts this much free space before each packet.
	headroom = unix.XDP_PACKET_HEADROOM

	smallChunk = 2048
	largeChunk = 4096

	// MaxFrameLen is the longest packet that a frame can hold.
	MaxFrameLen = largeChunk - headroom

	// igb, igc and ixgbe's 82599 round a frame down to whole KiB, so a small chunk would hold only 1,024 bytes.
	zeroCopyFrameLen = MaxFrameLen &^ 1023
)

// What the kernel allocates beside the frames, in bytes.
const (
	kernelPerChunk     = 128 // for each socket, and each chunk of its whole UMEM
	kernelPerRingEntry = 40  // a descriptor, its copy for sending in batches, and an address
)

// A Queue is one receive and transmit queue of an interface.
type Queue struct {
	Ifindex int
	ID      int
	// ReceiveOnly saves the memory for sending.
	ReceiveOnly bool
}

// Config tunes a UMEM and its sockets.
type Config struct {
	// FrameLen is the longest packet to expect. The kernel drops what does not fit. What
	// one frame cannot hold comes in a chain of them, which needs HasChains.
	FrameLen int
	// Copy forbids zero-copy, which generic XDP cannot use.
	Copy bool
	// NoFallback makes Open fail with ErrNoZeroCopy, where it would fall back to copy mode.
	NoFallback bool
	// BusyPoll lets the caller's thread run the driver's queues, in place of interrupts.
	BusyPoll bool
	// These are for each socket. Zero stands for 4,096 and 2,048.
	ReceiveFrames, TransmitFrames int
}

func (c Config) withDefaults() Config {
	c.ReceiveFrames = cmp.Or(c.ReceiveFrames, defaultReceiveFrames)
	c.TransmitFrames = cmp.Or(c.TransmitFrames, defaultTransmitFrames)
	return c
}

func (c Config) chunk() int {
	if c.Copy && c.FrameLen <= smallChunk-headroom {
		return smallChunk
	}
	return largeChunk
}

func (c Config) frameCapacity() int {
	if c.Copy {
		return c.chunk() - headroom
	}
	return zeroCopyFrameLen
}

// Chains reports whether the longest packet takes several frames.
func (c Config) Chains() bool { return c.FrameLen > c.frameCapacity() }

func (c Config) framesPerPacket() int {
	return (c.FrameLen + c.frameCapacity() - 1) / c.frameCapacity()
}

func (c Config) frames(queues []Queue) (n int) {
	c = c.withDefaults()
	for _, q := range queues {
		n += c.ReceiveFrames
		if !q.ReceiveOnly {
			n += c.TransmitFrames
		}
	}
	return n
}

// MemorySize is how many bytes a UMEM locks in memory, if it has so many sockets and all of them send.
func (c Config) MemorySize(sockets int) int { return c.LockedSize(make([]Queue, sockets)) }

// LockedSize is how many bytes a UMEM for these queues locks in memory.
func (c Config) LockedSize(queues []Queue) int { return c.frames(queues) * c.chunk() }

// Footprint adds to LockedSize what the kernel allocates, which grows with the square of the number of queues.
func (c Config) Footprint(queues []Queue) int {
	perFrame := c.chunk() + len(queues)*kernelPerChunk + kernelPerRingEntry
	return c.frames(queues) * perFrame
}

// ringSize returns the least power of two that holds so many frames.
func ringSize(frames int) int { return 1 << bits.Len(uint(max(frames, 1)-1)) }
