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

// Sockets that share a UMEM inherit the first one's mode.
var errMixedDrivers = errors.New("only some of the drivers have zero-copy")

// HasChains reports whether the kernel can spread a packet over several frames.
func HasChains() bool {
	fd, err := unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return true // Open will say what is wrong
	}
	defer func() { _ = unix.Close(fd) }()
	// It looks at the flags before it misses the interface.
	return !errors.Is(unix.Bind(fd, &unix.SockaddrXDP{Flags: unix.XDP_USE_SG}), unix.EINVAL)
}

func (u *UMEM) addSocket(queue Queue, config Config) (*Socket, error) {
	fd, err := unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EPERM) {
		return nil, fmt.Errorf("create: %w; it needs CAP_NET_RAW", err)
	}
	if err != nil {
		return nil, fmt.Errorf("create: %w", err)
	}
	s := &Socket{umem: u, fd: fd, busyPoll: config.BusyPoll}
	u.Sockets = append(u.Sockets, s)
	first := u.Sockets[0]

	addr := &unix.SockaddrXDP{Ifindex: uint32(queue.Ifindex), QueueID: uint32(queue.ID), Flags: unix.XDP_USE_NEED_WAKEUP}
	if config.Copy {
		addr.Flags |= unix.XDP_COPY
	}
	if u.chains {
		addr.Flags |= unix.XDP_USE_SG
	}
	if s != first {
		addr.Flags, addr.SharedUmemFD = unix.XDP_SHARED_UMEM, uint32(first.fd)
	} else if err := s.register(); err != nil {
		return nil, err
	}
	if err := s.mapRings(); err != nil {
		return nil, err
	}
	if err := s.tune(); err != nil {
		return nil, err
	}
	// Some drivers look at the fill ring once, as the socket is bound.
	s.stock()
	if err := s.bind(addr); err != nil {
		if first.zeroCopy && !errors.Is(err, unix.EBUSY) {
			return nil, errMixedDrivers
		}
		return nil, err
	}

	// Bind falls back to copy mode without a word.
	options, err := unix.GetsockoptInt(fd, unix.SOL_XDP, unix.XDP_OPTIONS)
	if err != nil {
		return nil, fmt.Errorf("read mode: %w", err)
	}
	s.zeroCopy = options&unix.XDP_OPTIONS_ZEROCOPY != 0
	return s, nil
}

func (s *Socket) register() error {
	u := s.umem
	err := setOption(s.fd, unix.XDP_UMEM_REG, &unix.XDPUmemReg{Addr: addressOf(u.memory), Len: uint64(len(u.memory)), Size: uint32(u.chunk)})
	if errors.Is(err, unix.ENOBUFS) || errors.Is(err, unix.EPERM) {
		err = ErrLockedMemory
	}
	if err != nil {
		return fmt.Errorf("register UMEM: %w", err)
	}
	return nil
}

func (s *Socket) mapRings() error {
	for name, size := range map[int]int{
		unix.XDP_UMEM_FILL_RING:       receiveFrames,
		unix.XDP_RX_RING:              receiveFrames,
		unix.XDP_TX_RING:              transmitFrames,
		unix.XDP_UMEM_COMPLETION_RING: transmitFrames,
	} {
		if err := unix.SetsockoptInt(s.fd, unix.SOL_XDP, name, size); err != nil {
			return fmt.Errorf("create ring: %w", err)
		}
	}
	var offsets unix.XDPMmapOffsets
	if err := getOption(s.fd, unix.XDP_MMAP_OFFSETS, &offsets); err != nil {
		return fmt.Errorf("read ring layout: %w", err)
	}
	return errors.Join(
		s.fill.mmap(s.fd, unix.XDP_UMEM_PGOFF_FILL_RING, offsets.Fr, receiveFrames),
		s.rx.mmap(s.fd, unix.XDP_PGOFF_RX_RING, offsets.Rx, receiveFrames),
		s.tx.mmap(s.fd, unix.XDP_PGOFF_TX_RING, offsets.Tx, transmitFrames),
		s.completion.mmap(s.fd, unix.XDP_UMEM_PGOFF_COMPLETION_RING, offsets.Cr, transmitFrames),
	)
}

func (s *Socket) tune() error {
	s.budget = transmitFrames
	if err := unix.SetsockoptInt(s.fd, unix.SOL_XDP, unix.XDP_MAX_TX_SKB_BUDGET, s.budget); errors.Is(err, unix.ENOPROTOOPT) {
		s.budget = smallBudget
	} else if err != nil {
		return fmt.Errorf("raise transmit budget: %w", err)
	}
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
