package engine

import "github.com/weir-lb/weir/fastpath/internal/flow"

const (
	// With a twentieth of a backend's ports free, one flow in 700 would find none in so many tries.
	portTries = 128
	// A search that has just failed is not repeated in full for every packet.
	exhaustedPortTries = 4
	// So many evictable flows in one search mean a flood, and the stalest of them gives up its port.
	evictionSample = 16
	// A flow that needs more tries than this shows that ports are short.
	easyTries = 1
)

// An exhaustion remembers when a backend last had no free port.
type exhaustion struct {
	target    flow.Ref
	at        flow.Tick
	noEvictee bool // and no flow could give one up
}

// evictees is what a search for a port has seen of the flows that are not assured.
type evictees struct {
	count int
	// Unconfirmed flows may well be real, so they end no search while ports may be free.
	spared     int
	stalest    flow.Flow
	stalestTry uint32
}

// insertNAT adds c's flow from the first source port that is free. It returns
// ReplyTaken if it finds none, and none that it can take from a flow that is not assured.
func (e *Engine) insertNAT(c *candidate) flow.Outcome {
	last := &e.exhausted[c.spec.Target.ID()%uint32(len(e.exhausted))]
	short := last.target == c.spec.Target && last.at == e.tick
	portless := c.isPortless()
	tries := uint32(portTries)
	if portless {
		tries = 1
	} else if short && last.noEvictee {
		tries = exhaustedPortTries
	}

	var seen evictees
	reply, f := &c.spec.Tuples[flow.Backend], &c.job.Flow
	for try := uint32(0); try < tries && seen.count-seen.spared < evictionSample; try++ {
		if try > 0 {
			e.proposeSource(c, try)
		}
		if !c.job.Tuple.HasHandshake() && (try > easyTries || e.flows.HalfFull()) {
			c.spec.Status = c.spec.Status.NeedsSecondExchange()
		}
		if reply.Dst().Port() == 0 && !portless {
			continue
		}

		taken := e.flows.Find(reply, c.spec.Hashes[flow.Backend], f)
		if taken {
			taken = !e.removeIfOrphaned(f)
		}
		if !taken {
			outcome := e.flows.Insert(&c.spec, e.tick, f)
			if outcome != flow.ReplyTaken {
				return outcome
			}
			continue
		}
		if isOwnFlow(f, c.job) {
			return flow.Exists
		}
		e.noteEvictee(&seen, f, try, short)
	}

	*last = exhaustion{target: c.spec.Target, at: e.tick}
	if seen.count > 0 {
		if e.flows.Remove(&seen.stalest, flow.Evicted) {
			e.proposeSource(c, seen.stalestTry)
			return e.flows.Insert(&c.spec, e.tick, f)
		}
	}
	last.noEvictee = true
	return flow.ReplyTaken
}

// isOwnFlow reports whether f, found by its reply's tuple, is the flow that j would open.
func isOwnFlow(f *flow.Flow, j *Job) bool {
	return f.Side() == flow.Backend && f.Other.Src() == j.Tuple.Src() && f.Other.Dst() == j.Tuple.Dst()
}

func (e *Engine) noteEvictee(seen *evictees, f *flow.Flow, try uint32, short bool) {
	state := f.Status().State()
	if state.Assured() {
		return
	}
	seen.count++
	if state == flow.Unconfirmed && !short {
		seen.spared++
	}
	if seen.count == 1 || e.flows.Idle(f, e.tick) > e.flows.Idle(&seen.stalest, e.tick) {
		seen.stalest = *f
		seen.stalestTry = try
	}
}

// removeIfOrphaned frees the port of a flow whose backend left the model and came back, ahead of the sweeper.
func (e *Engine) removeIfOrphaned(f *flow.Flow) (removed bool) {
	if _, health := e.flows.Target(f.Target); health != flow.Gone {
		return false
	}
	return e.flows.Remove(f, flow.Orphaned)
}
