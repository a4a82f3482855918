package xsk

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// A Poller lets the goroutine that owns some UMEMs sleep until one of them has work.
type Poller struct {
	waker   int
	sockets []*Socket
	polled  []unix.PollFd // the waker, and then the sockets
}

// NewPoller returns a Poller that watches nothing.
func NewPoller() (*Poller, error) {
	waker, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("create eventfd: %w", err)
	}
	return &Poller{waker: waker, polled: []unix.PollFd{{Fd: int32(waker), Events: unix.POLLIN}}}, nil
}

// Watch replaces the watched sockets by those that the UMEMs have now.
func (p *Poller) Watch(umems ...*UMEM) {
	p.sockets = p.sockets[:0]
	p.polled = p.polled[:1]
	for _, u := range umems {
		for _, s := range u.Sockets {
			p.sockets = append(p.sockets, s)
			p.polled = append(p.polled, unix.PollFd{Fd: int32(s.fd), Events: unix.POLLIN})
		}
	}
}

// Wait blocks until a packet may have arrived, Wake is called or the timeout
// passes. It returns sooner while frames still need a Flush to leave.
func (p *Poller) Wait(timeout time.Duration) error {
	for _, s := range p.sockets {
		if s.backlogged {
			timeout = min(timeout, time.Millisecond)
		}
	}
	if _, err := unix.Poll(p.polled, int(timeout.Milliseconds())); err != nil && !errors.Is(err, unix.EINTR) {
		return fmt.Errorf("poll AF_XDP sockets: %w", err)
	}
	if p.polled[0].Revents != 0 {
		var count [8]byte
		_, _ = unix.Read(p.waker, count[:]) // fails only if the count is zero already
	}
	return nil
}

// Wake ends the current Wait, or else the next. Any goroutine may call it.
func (p *Poller) Wake() {
	_, _ = unix.Write(p.waker, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // fails only once the count is already huge
}

// Close leaves the sockets open.
func (p *Poller) Close() error { return unix.Close(p.waker) }
