package fastpath

import (
	"sync"
	"time"

	"github.com/weir-lb/weir/bpf"
)

// A lease moves the deadline of the pinned programs on while the process serves. The zero lease does nothing.
type lease struct {
	mu    sync.Mutex
	maps  *bpf.Maps // nil once it is over
	term  time.Duration
	timer *time.Timer // nil until the process serves
}

// KeepAlive starts to put off the time at which the pinned programs let go. Call it once the start has
// succeeded: a process that fails again and again must not hold addresses that it never serves.
func (f *Forwarder) KeepAlive() { f.lease.renew() }

// SetPersistFor replaces Config.PersistFor. Any goroutine may call it.
func (f *Forwarder) SetPersistFor(term time.Duration) {
	l := &f.lease
	l.mu.Lock()
	l.term = term
	serving := l.timer != nil
	l.mu.Unlock()
	if serving {
		l.renew()
	}
}

func hasLetGo(maps *bpf.Maps) bool {
	deadline := maps.Deadline()
	return deadline != 0 && monotonic() > deadline
}

// begin leaves a deadline that the last process set as it is.
func (l *lease) begin(maps *bpf.Maps, term time.Duration) {
	l.maps, l.term = maps, term
	if maps.Deadline() == 0 || term == 0 {
		l.extend()
	}
}

func (l *lease) extend() {
	if l.term == 0 {
		l.maps.SetDeadline(0)
	} else {
		l.maps.SetDeadline(monotonic() + l.term)
	}
}

func (l *lease) renew() {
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
		l.timer = time.AfterFunc(interval, l.renew)
	} else {
		l.timer.Reset(interval)
	}
}

// end counts the term from now, if the process has served.
func (l *lease) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.maps != nil && l.timer != nil {
		l.extend()
	}
	l.maps = nil
}

// revoke ends the lease with a deadline that has passed.
func (l *lease) revoke() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.maps != nil {
		l.maps.SetDeadline(time.Nanosecond)
	}
	l.maps = nil
}
