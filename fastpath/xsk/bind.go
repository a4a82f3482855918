package xsk

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// The kernel releases a queue some milliseconds after its last socket closes.
const rebindWindow = 2 * time.Second

// A kernel that cannot raise its transmit budget sends this many frames a call.
const smallBudget = 32

const (
	busyPollMicros = 20
	busyPollBudget = 64
)

// ErrNoZeroCopy means that a driver would not take a zero-copy socket, as it is set up.
var ErrNoZeroCopy = errors.New("zero-copy refused")

// HasChains reports whether the kernel can spread a packet over several frames.
func HasChains() bool {
	fd, err := unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return true // Open will say what is wrong
	}
	defer func() { _ = unix.Close(fd) }()
	// The kernel checks the flags before the interface.
	return !errors.Is(unix.Bind(fd, &unix.SockaddrXDP{Flags: unix.XDP_USE_SG}), unix.EINVAL)
}

func (u *UMEM) addSocket(queue Queue) error {
	fd, err := unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EPERM) {
		return fmt.Errorf("create: %w; it needs CAP_NET_RAW", err)
	}
	if err != nil {
		return fmt.Errorf("create: %w", err)
	}
	s := &Socket{umem: u, fd: fd, zeroCopy: !u.config.Copy, busyPoll: u.config.BusyPoll}
	s.receiveFrames = u.config.ReceiveFrames
	if !queue.ReceiveOnly {
		s.transmitFrames = uint32(u.config.TransmitFrames)
	}
	u.Sockets = append(u.Sockets, s)
	first := u.Sockets[0]

	addr := &unix.SockaddrXDP{Ifindex: uint32(queue.Ifindex), QueueID: uint32(queue.ID), Flags: u.bindFlags()}
	if s == first {
		if err := s.register(); err != nil {
			return err
		}
	} else {
		addr.Flags = unix.XDP_SHARED_UMEM // it inherits the others
		addr.SharedUmemFD = uint32(first.fd)
	}
	if err := s.mapRings(); err != nil {
		return err
	}
	if err := errors.Join(s.tuneTransmit(), s.tuneBusyPoll()); err != nil {
		return err
	}
	// Some drivers look at the fill ring once, as the socket is bound.
	s.replenish()
	err = s.bind(addr)
	if err != nil && s.zeroCopy && !errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("%w: %w", ErrNoZeroCopy, err)
	}
	return err
}

// bindFlags names the mode, since the kernel would otherwise fall back to copy mode without a word.
func (u *UMEM) bindFlags() uint16 {
	flags := uint16(unix.XDP_USE_NEED_WAKEUP)
	if u.config.Copy {
		flags |= unix.XDP_COPY
	} else {
		flags |= unix.XDP_ZEROCOPY
	}
	if u.chains {
		flags |= unix.XDP_USE_SG
	}
	return flags
}

func (s *Socket) register() error {
	u := s.umem
	region := &unix.XDPUmemReg{Addr: addressOf(u.memory), Len: uint64(len(u.memory)), Size: uint32(u.chunk)}
	err := setOption(s.fd, unix.XDP_UMEM_REG, region)
	if errors.Is(err, unix.ENOBUFS) || errors.Is(err, unix.EPERM) {
		err = ErrLockedMemory
	}
	if err != nil {
		return fmt.Errorf("register UMEM: %w", err)
	}
	return nil
}

func (s *Socket) mapRings() error {
	// The kernel wants a completion ring even of a socket that does not send.
	receive, transmit := ringSize(s.receiveFrames), ringSize(int(s.transmitFrames))
	sizes := map[int]int{
		unix.XDP_UMEM_FILL_RING:       receive,
		unix.XDP_RX_RING:              receive,
		unix.XDP_UMEM_COMPLETION_RING: transmit,
	}
	if s.Sends() {
		sizes[unix.XDP_TX_RING] = transmit
	}
	for name, size := range sizes {
		if err := unix.SetsockoptInt(s.fd, unix.SOL_XDP, name, size); err != nil {
			return fmt.Errorf("create ring: %w", err)
		}
	}
	var offsets unix.XDPMmapOffsets
	if err := getOption(s.fd, unix.XDP_MMAP_OFFSETS, &offsets); err != nil {
		return fmt.Errorf("read ring layout: %w", err)
	}
	err := errors.Join(
		s.fill.mmap(s.fd, unix.XDP_UMEM_PGOFF_FILL_RING, offsets.Fr, receive),
		s.rx.mmap(s.fd, unix.XDP_PGOFF_RX_RING, offsets.Rx, receive),
		s.completion.mmap(s.fd, unix.XDP_UMEM_PGOFF_COMPLETION_RING, offsets.Cr, transmit),
	)
	if err != nil || !s.Sends() {
		return err
	}
	return s.tx.mmap(s.fd, unix.XDP_PGOFF_TX_RING, offsets.Tx, transmit)
}

func (s *Socket) tuneTransmit() error {
	if !s.Sends() {
		return nil
	}
	s.budget = int(s.transmitFrames)
	err := unix.SetsockoptInt(s.fd, unix.SOL_XDP, unix.XDP_MAX_TX_SKB_BUDGET, s.budget)
	if errors.Is(err, unix.ENOPROTOOPT) {
		s.budget = smallBudget
	} else if err != nil {
		return fmt.Errorf("raise transmit budget: %w", err)
	}
	if s.zeroCopy {
		return nil
	}

	// In copy mode each packet counts against the send buffer until the card is done with it, and the
	// default has room for about 90. The kernel doubles this figure for its own overhead.
	size := int(s.transmitFrames) * int(s.umem.chunk)
	err = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, size)
	if errors.Is(err, unix.EPERM) {
		err = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, size)
	}
	if err != nil {
		return fmt.Errorf("raise send buffer: %w", err)
	}
	return nil
}

func (s *Socket) tuneBusyPoll() error {
	if !s.busyPoll {
		return nil
	}
	for name, value := range map[int]int{
		unix.SO_PREFER_BUSY_POLL: 1,
		unix.SO_BUSY_POLL:        busyPollMicros,
		unix.SO_BUSY_POLL_BUDGET: busyPollBudget,
	} {
		if err := unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, name, value); err != nil {
			return fmt.Errorf("turn on busy polling: %w", err)
		}
	}
	return nil
}

func (s *Socket) bind(addr *unix.SockaddrXDP) error {
	deadline := time.Now().Add(rebindWindow)
	for {
		err := unix.Bind(s.fd, addr)
		switch {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EBUSY):
			return fmt.Errorf("bind: %w", err)
		case time.Now().After(deadline):
			return fmt.Errorf("bind: %w; another AF_XDP program holds the queue, and 'ss --xdp' lists it", err)
		}
		time.Sleep(5 * time.Millisecond)
	}
}
