package pins

import (
	"sync"
	"time"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/clock"
)

// A Lease keeps moving the deadline of the pinned programs on while the process serves.
// Past that deadline they leave all packets to the kernel. The zero Lease does nothing.
type Lease struct {
	mu    sync.Mutex
	maps  *bpf.Maps     // nil once it is over
	term  time.Duration // zero for ever
	timer *time.Timer   // nil until the process serves
}

// HasExpired reports whether the programs that share these maps have let go.
func HasExpired(maps *bpf.Maps) bool {
	deadline := maps.Deadline()
	return deadline != 0 && clock.Now() > deadline
}

// Begin sets a first deadline. It leaves one that the last process set as it is.
func (l *Lease) Begin(maps *bpf.Maps, term time.Duration) {
	l.maps = maps
	l.term = term
	if maps.Deadline() == 0 || term == 0 {
		l.extend()
	}
}

func (l *Lease) extend() {
	if l.term == 0 {
		l.maps.SetDeadline(0)
	} else {
		l.maps.SetDeadline(clock.Now() + l.term)
	}
}

// Renew moves the deadline on, now and from then on.
func (l *Lease) Renew() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.maps == nil {
		return
	}
	l.extend()
	interval := time.Second
	if l.term != 0 {
		interval = min(interval, l.term/4)
	}
	if l.timer == nil {
		l.timer = time.AfterFunc(interval, l.Renew)
	} else {
		l.timer.Reset(interval)
	}
}

// SetTerm takes effect at once if the process serves.
func (l *Lease) SetTerm(term time.Duration) {
	l.mu.Lock()
	l.term = term
	serving := l.timer != nil
	l.mu.Unlock()
	if serving {
		l.Renew()
	}
}

// End counts the term from now, if the process has served.
func (l *Lease) End() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.maps != nil && l.timer != nil {
		l.extend()
	}
	l.maps = nil
}

// Revoke ends the lease with a deadline that has passed.
func (l *Lease) Revoke() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.maps != nil {
		l.maps.SetDeadline(time.Nanosecond)
	}
	l.maps = nil
}
