package xsk

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A Socket receives from and transmits on one Queue.
type Socket struct {
	umem       *UMEM
	fd         int
	fill       ring[uint64]
	rx         ring[Frame]
	tx         ring[Frame]
	completion ring[uint64]
	budget     int // how many frames one kick may send in copy mode
	zeroCopy   bool
	busyPoll   bool
	backlogged bool // the kernel left frames on tx, and takes them only when kicked again

	receiveFrames  int
	transmitFrames uint32 // zero if it only receives

	refused    atomic.Uint64
	kickErrors atomic.Uint64
}

// FD is the descriptor to put in an XSKMAP.
func (s *Socket) FD() int { return s.fd }

// ZeroCopy reports whether the driver works directly on the UMEM.
func (s *Socket) ZeroCopy() bool { return s.zeroCopy }

// UMEM returns the UMEM whose frames the socket receives into, and can Send.
func (s *Socket) UMEM() *UMEM { return s.umem }

// Sends reports whether the socket has a transmit ring.
func (s *Socket) Sends() bool { return s.transmitFrames != 0 }

// Unbound reports, once, that the socket's device was deleted or has left the network
// namespace. The socket stays dead even if the device returns. Any goroutine may call it.
func (s *Socket) Unbound() bool {
	errno, err := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_ERROR)
	return err == nil && unix.Errno(errno) == unix.ENETDOWN
}

// Room returns how many more packets can arrive before the kernel is down to so many frames in reserve.
func (s *Socket) Room(reserve int) int {
	held := int(s.fill.next - s.rx.producer.Load())
	room := max(held-reserve, 0)
	if s.umem.chains {
		return room / s.umem.config.framesPerPacket()
	}
	return room
}

// Receive fills frames with packets that have arrived, and returns how many. It
// never blocks, and never ends in the middle of a chain.
func (s *Socket) Receive(frames []Frame) int {
	n := min(s.rx.available(), len(frames))
	for n > 0 && s.rx.peek(n-1).More() {
		n--
	}
	if n == 0 {
		if s.busyPoll {
			s.kick(unix.SYS_RECVFROM)
		}
		return 0
	}
	for i := range frames[:n] {
		frames[i] = *s.rx.advance()
	}
	s.rx.release()
	return n
}

// Send queues f for the next Flush. If the queue is full it returns false, and f is still the caller's.
func (s *Socket) Send(f Frame) bool {
	if s.tx.next-s.completion.next == s.transmitFrames {
		return false
	}
	*s.tx.advance() = f
	return true
}

// SendCopy queues a copy of a packet, in as many frames as it takes. It returns false if there is no room for all.
func (s *Socket) SendCopy(packet []byte) bool {
	u := s.umem
	most := int(u.chunk - headroom)
	n := (len(packet) + most - 1) / most
	room := min(len(u.free), int(s.transmitFrames-(s.tx.next-s.completion.next)))
	if n > room || n > 1 && !u.chains {
		return false
	}
	for part := range slices.Chunk(packet, most) {
		f := Frame{addr: u.pop() + headroom, Len: uint32(len(part))}
		n--
		if n > 0 {
			f.options = unix.XDP_PKT_CONTD
		}
		copy(u.Bytes(f), part)
		*s.tx.advance() = f
	}
	return true
}

// transmit kicks the kernel until it has taken all that is queued, or takes no more.
func (s *Socket) transmit() {
	s.tx.publish()
	s.backlogged = false
	taken := s.tx.consumer.Load()
	// A kernel with the small budget moves its index only once it has taken all that it saw.
	// So many kicks may therefore show no progress.
	silentKicks := int(s.tx.next-taken) / s.budget
	for taken != s.tx.next {
		if s.zeroCopy && !s.busyPoll && !s.tx.needsWakeup() {
			return
		}
		switch s.kick(unix.SYS_SENDTO) {
		case 0, unix.EAGAIN, unix.ENOBUFS, unix.EINTR:
		case unix.EBUSY: // the device dropped one frame, and completed it
			s.refused.Add(1)
		default: // the link is down or gone: hurrying would not help
			s.kickErrors.Add(1)
			return
		}
		before := taken
		taken = s.tx.consumer.Load()
		if taken == before {
			silentKicks--
		}
		if s.zeroCopy || silentKicks < 0 {
			s.backlogged = taken != s.tx.next
			return
		}
	}
}

// complete takes back the frames that have been sent.
func (s *Socket) complete() {
	n := s.completion.available()
	if n == 0 {
		return
	}
	for range n {
		s.umem.push(*s.completion.advance())
	}
	s.completion.release()
}

func (s *Socket) refill() {
	s.replenish()
	if s.fill.needsWakeup() {
		s.kick(unix.SYS_RECVFROM)
	}
}

// replenish gives the kernel frames to receive into.
func (s *Socket) replenish() {
	n := min(s.receiveFrames-int(s.fill.next-s.rx.next), len(s.umem.free))
	for range n {
		*s.fill.advance() = s.umem.pop()
	}
	s.fill.publish()
}

// kick has the kernel work on the rings. It cannot block, so the scheduler need not hear of it.
func (s *Socket) kick(call uintptr) unix.Errno {
	_, _, errno := unix.RawSyscall6(call, uintptr(s.fd), 0, 0, unix.MSG_DONTWAIT, 0, 0)
	return errno
}

// Stats counts what went wrong on a socket's rings.
type Stats struct {
	RxDropped  uint64 `json:"rxDropped"`  // packets lost for want of a frame, or too long for one
	RxRingFull uint64 `json:"rxRingFull"` // packets lost because the receive ring was full
	FillEmpty  uint64 `json:"fillEmpty"`  // times that the kernel found no frame to receive into
	Invalid    uint64 `json:"invalid"`    // descriptors that the kernel rejected
	TxRefused  uint64 `json:"txRefused"`  // packets that the device dropped
	TxErrors   uint64 `json:"txErrors"`   // failed attempts to transmit, as on a link that is down
}

// Stats may be called by any goroutine.
func (s *Socket) Stats() (Stats, error) {
	var k unix.XDPStatistics
	if err := getOption(s.fd, unix.XDP_STATISTICS, &k); err != nil {
		return Stats{}, fmt.Errorf("read AF_XDP statistics: %w", err)
	}
	return Stats{
		RxDropped:  k.Rx_dropped,
		RxRingFull: k.Rx_ring_full,
		FillEmpty:  k.Rx_fill_ring_empty_descs,
		Invalid:    k.Rx_invalid_descs + k.Tx_invalid_descs,
		TxRefused:  s.refused.Load(),
		TxErrors:   s.kickErrors.Load(),
	}, nil
}

// Close is for a socket that was removed from its UMEM. The others close with that.
func (s *Socket) Close() error {
	var errs []error
	for _, memory := range [][]byte{s.fill.memory, s.rx.memory, s.tx.memory, s.completion.memory} {
		if memory != nil {
			errs = append(errs, unix.Munmap(memory))
		}
	}
	return errors.Join(append(errs, unix.Close(s.fd))...)
}
