package flow

import "time"

// A Need is how much a NAT flow still needs its port and its slot. Those with the least give them up first.
type Need uint8

// The needs, in order.
const (
	Spent   Need = iota // a TCP flow that is not assured, or a short exchange with all its answers
	Overdue             // its answer has taken so long that none is expected
	Resting             // a stream of datagrams that has been idle for a while
	Needed              // it must not be evicted
)

const (
	// An assured flow is left alone for this long, in case its exchange goes on.
	minIdle = time.Second
	// No answer is awaited for longer. It is when a resolver gives up.
	maxPatience = 5 * time.Second
	// A backend's slowest answer is remembered for this long.
	slowestLifetime = time.Minute
)

// Need returns that of f, whose action must translate.
func (t *Table) Need(f *Flow, now Tick) Need {
	status, idle := f.Status(), t.Idle(f, now)
	assured, counted := status.State().Assured(), status&young != 0
	switch {
	case assured && (f.Other.HasHandshake() || idle < minIdle):
		return Needed
	case f.Other.HasHandshake(), counted && !t.Numbers(f).awaitsAnswer():
		return Spent
	case assured && !counted && idle >= maxPatience:
		return Resting
	case (counted || !assured) && idle >= t.patience(f.Target):
		return Overdue
	}
	return Needed
}

// A slowest is how many ticks a backend's slowest answer took, plus one, over when that came. Zero is unknown.
type slowest uint64

func (s slowest) delay() time.Duration { return Tick(s>>32 - 1).Sub(0) }

// patience is how long an answer from a target is awaited. If it were always the longest, a
// modest flood of requests that get no answer could hold all of a quick backend's ports.
func (t *Table) patience(r Ref) time.Duration {
	s := slowest(t.slowest[r.ID()].Load())
	if s == 0 {
		return maxPatience
	}
	return min(2*s.delay(), maxPatience)
}

func (t *Table) noteAnswer(r Ref, waited time.Duration, now Tick) {
	word := &t.slowest[r.ID()]
	old := slowest(word.Load())
	if old == 0 || waited > old.delay() || now.Sub(Tick(old)) > slowestLifetime {
		word.Store(uint64(TickOf(max(waited, 0))+1)<<32 | uint64(now))
	}
}

// noteSilence ends the wait for a target that has never answered, such as a log server.
func (t *Table) noteSilence(f *Flow, now Tick) {
	if f.Status().State() == Unanswered && t.Idle(f, now) >= maxPatience && t.slowest[f.Target.ID()].Load() == 0 {
		t.noteAnswer(f.Target, 0, now)
	}
}
