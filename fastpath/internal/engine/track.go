package engine

import (
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// track advances the flows that were found, and returns the jobs that have none.
func (e *Engine) track(jobs []Job) (misses jobSet) {
	if e.table.Large {
		e.prefetchTargets(jobs)
	}
	flows := e.flows.Table
	for i := range jobs {
		j := &jobs[i]
		if j.Found {
			next, health := flows.Target(j.Flow.Target)
			j.next = next
			if health == flow.Up && j.Flow.Status().Steady(j.Flags) {
				continue
			}
			if e.advance(j) {
				continue
			}
		}
		misses |= only(i)
	}
	return misses
}

// prefetchTargets reads the batch's targets and counters in one loop, so that the
// cache misses overlap. It makes the benchmark with 10,000 VIPs 16% faster.
func (e *Engine) prefetchTargets(jobs []Job) {
	flows, rows := e.flows.Table, e.Count.Rows
	for i := range jobs {
		if j := &jobs[i]; j.Found {
			flows.Target(j.Flow.Target)
			rows[j.Flow.Target.ID()][0].Load()
		}
	}
}

// advance moves j's flow to its next state. It returns false if the flow is of no more use to j.
func (e *Engine) advance(j *Job) bool {
	next, health := e.flows.Target(j.Flow.Target)
	j.next = next
	j.Found = false
	switch {
	case isStale(j, health):
		e.flows.Remove(&j.Flow, flow.Orphaned)
		return false
	case e.passesLimit(j):
		e.flows.Remove(&j.Flow, flow.Evicted)
		return false
	case j.Flow.Status().State() == flow.TimedOut:
		return false
	}

	j.Found = true
	corruptReset := j.Flags&packet.RST != 0 && !e.verify(j)
	if !corruptReset {
		e.flows.Advance(&j.Query)
	}
	return true
}

// isStale reports whether j must choose a backend afresh, although it has a flow.
func isStale(j *Job, health flow.Health) bool {
	state := j.Flow.Status().State()
	switch {
	case health == flow.Gone:
		return true
	case j.Flow.Side() == flow.Backend: // through a floating address, either end may begin the next connection
		return j.Flags.Opens() && state.Finished()
	case j.Flags.Opens():
		// One SYN may be a stray copy. A second, with no answer between, is a client starting over.
		return state.Finished() || health != flow.Up && state != flow.Established
	}
	return health == flow.Down && !j.Tuple.HasHandshake()
}

// passesLimit reports whether j would complete a handshake that began while its service still had room.
func (e *Engine) passesLimit(j *Job) bool {
	status := j.Flow.Status()
	if status.State() != flow.Accepted || j.Flow.Side() != flow.Client {
		return false
	}
	s := e.table.Service(j.Tuple.Dst())
	if s == nil || !e.isFull(s) {
		return false
	}
	completes := status.Next(&j.Packet, flow.Client).State().Assured()
	return completes && !e.flows.Changed(&j.Flow)
}

// verify finishes j's checksum if its sender has not, and reports whether its checksums are right.
func (e *Engine) verify(j *Job) bool {
	if e.unfinished {
		j.FinishChecksum()
	}
	return j.Intact()
}
