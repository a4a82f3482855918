package flow

import (
	"sync/atomic"
	"time"
)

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
	// The clock cannot tell an answer that is this quick from an immediate one.
	quickAnswer = 1 << tickShift * time.Nanosecond
)

// Need returns that of f, whose action must translate.
func (t *Table) Need(f *Flow, now Tick) Need {
	status, idle := f.Status(), t.Idle(f, now)
	assured, counted := status.State().Assured(), status&young != 0
	switch {
	case assured && (f.Other.HasHandshake() || idle < minIdle):
		return Needed
	case f.Other.HasHandshake():
		return Spent
	case counted && !t.Numbers(f).awaitsAnswer() && t.trustsAnswers(f.Target, now):
		return Spent
	case assured && !counted && idle >= maxPatience:
		return Resting
	case (counted || !assured) && idle >= t.patience(f.Target):
		return Overdue
	}
	return Needed
}

// A wait is how many ticks a request has waited, plus one, over when that ended. Zero is none.
type wait uint64

func newWait(length time.Duration, now Tick) wait {
	return wait(TickOf(max(length, 0))+1)<<32 | wait(now)
}

func (w wait) length() time.Duration { return Tick(w>>32 - 1).Sub(0) }

func (w wait) isWithin(age time.Duration, now Tick) bool { return w != 0 && now.Sub(Tick(w)) <= age }

// answerTimes is what is known of how long one backend takes to answer.
type answerTimes struct {
	slowest atomic.Uint64 // the wait for its slowest recent answer
	givenUp atomic.Uint64 // the wait of the last Overdue flow whose port was given away
	doubted atomic.Uint64 // the wait for the last answer that may have been for such a flow
}

// patience is how long an answer from a target is awaited. If it were always the longest, a
// modest flood of requests that get no answer could hold all of a quick backend's ports.
func (t *Table) patience(r Ref) time.Duration {
	slowest := wait(t.answers[r.ID()].slowest.Load())
	if slowest == 0 {
		return maxPatience
	}
	return min(2*slowest.length(), maxPatience)
}

// trustsAnswers is false while a flow may have got its predecessor's answer. If that gave its port away
// as Spent, its own answer would go to the next flow, and so on for ever.
func (t *Table) trustsAnswers(r Ref, now Tick) bool {
	return !wait(t.answers[r.ID()].doubted.Load()).isWithin(maxPatience, now)
}

func (t *Table) noteAnswer(r Ref, waited time.Duration, now Tick) {
	times := &t.answers[r.ID()]
	// Unless it has come at once, it may be the late answer to a flow that had this port before.
	if givenUp := wait(times.givenUp.Load()); waited > quickAnswer && givenUp.isWithin(maxPatience, now) {
		waited += givenUp.length()
		times.doubted.Store(uint64(newWait(waited, now)))
	}
	if slowest := wait(times.slowest.Load()); !slowest.isWithin(slowestLifetime, now) || waited > slowest.length() {
		times.slowest.Store(uint64(newWait(waited, now)))
	}
}

// NoteGivenUp records that the port of an Overdue flow is given away.
func (t *Table) NoteGivenUp(f *Flow, now Tick) {
	t.answers[f.Target.ID()].givenUp.Store(uint64(newWait(t.Idle(f, now), now)))
}

// noteSilence ends the wait for a target that has never answered, such as a log server.
func (t *Table) noteSilence(f *Flow, now Tick) {
	if f.Status().State() == Unanswered && t.Idle(f, now) >= maxPatience && t.answers[f.Target.ID()].slowest.Load() == 0 {
		t.noteAnswer(f.Target, 0, now)
	}
}
