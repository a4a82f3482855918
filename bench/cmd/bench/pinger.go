package main

import (
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bench/lab"
)

// A pinger sends on one UDP flow four times a millisecond, and notes the longest wait for an answer.
type pinger struct {
	// All are in nanoseconds, and the times by the Unix clock.
	last    atomic.Int64 // when the latest answer came
	gap     atomic.Int64 // the longest wait
	resumed atomic.Int64 // when that wait ended
}

// startPinger runs one until t ends.
func startPinger(t lab.T, from lab.Machine, to netip.Addr) *pinger {
	conn := from.Dial(t, "udp", netip.AddrPortFrom(to, lab.EchoPort)).Conn
	lab.Check(t, conn.SetDeadline(time.Time{}))
	p := new(pinger)
	p.last.Store(time.Now().UnixNano())
	go p.send(conn)
	go p.receive(conn)
	return p
}

func (p *pinger) send(conn net.Conn) {
	for {
		if _, err := conn.Write([]byte(".")); errors.Is(err, net.ErrClosed) {
			return
		}
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 200_000}, nil) // Go's timers take a millisecond
	}
}

func (p *pinger) receive(conn net.Conn) {
	buffer := make([]byte, 100)
	for {
		_, err := conn.Read(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		now := time.Now().UnixNano()
		gap := now - p.last.Swap(now)
		if gap > p.gap.Load() {
			p.gap.Store(gap)
			p.resumed.Store(now)
		}
	}
}

// across returns the longest wait that an event causes.
func (p *pinger) across(t lab.T, event func()) time.Duration {
	p.gap.Store(0)
	event()
	after := time.Now().Add(50 * time.Millisecond).UnixNano()
	lab.Eventually(t, func() error { return lab.Equal("answers have resumed", p.last.Load() > after, true) })
	return time.Duration(p.gap.Load())
}
