package fastpath

import (
	"sync"
	"time"
)

// resets records until when a lost carrier is Weir's own doing. Some drivers restart a card to
// attach or swap a program, to change a feature, or to bind a zero-copy socket.
type resets struct {
	mu    sync.Mutex
	until map[int]time.Time // by the ifindex of a link
}

// ResettingUntil returns the time until which a lost carrier on one of the Interfaces is a reset that Weir
// caused, and no reason to give up a role. The time may move either way. Any goroutine may call it.
func (f *Forwarder) ResettingUntil(ifindex int) time.Time {
	r := &f.crew.resets
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.until[ifindex]
}
