package bpf

import (
	"sync/atomic"
	"unsafe"
)

// A Credit limits how many packets the steering program gives to one queue's socket. It lies in
// memory that the program shares, and mirrors struct credit in xdp.c.
type Credit struct {
	enforced, allowed, offered, refused atomic.Uint64
	_                                   [4]uint64
}

// Credit returns the credit of a queue below MaxQueues. It is valid until Close.
func (s *Steering) Credit(queue int) *Credit {
	return (*Credit)(unsafe.Pointer(&s.credits[queue*int(unsafe.Sizeof(xdpCredit{}))]))
}

// Reset prepares the credit for a new socket. One that is enforced allows nothing yet.
func (c *Credit) Reset(enforced bool) {
	c.allowed.Store(0)
	c.offered.Store(0)
	c.refused.Store(0)
	c.enforced.Store(flag[uint64](enforced))
}

// Offered counts the packets that the program has given to the socket.
func (c *Credit) Offered() uint64 { return c.offered.Load() }

// Allow has the program drop the queue's packets once Offered has reached limit.
func (c *Credit) Allow(limit uint64) {
	if c.allowed.Load() != limit { // a store would take the cache line from the program's CPU
		c.allowed.Store(limit)
	}
}

// Refused counts the packets that the program has dropped for want of credit.
func (c *Credit) Refused() uint64 { return c.refused.Load() }
