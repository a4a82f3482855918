package fastpath

import (
	"sync/atomic"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// An attendant is what a target's packets need besides their rewrite. The express lane leaves those alone.
type attendant struct {
	target   flow.Ref
	outbound bool   // its flows go wherever their destinations are routed
	meter    *meter // may be nil
	refusals refusals
}

// attendants has them by id, in pages that are made when they are needed. One outlasts its target, for the log of its last flows.
type attendants [maxTargets / attendantPage]atomic.Pointer[[attendantPage]atomic.Pointer[attendant]]

const attendantPage = 512

func (all *attendants) find(target flow.Ref) *attendant {
	if page := all[target.ID()/attendantPage].Load(); page != nil {
		if a := page[target.ID()%attendantPage].Load(); a != nil && a.target == target {
			return a
		}
	}
	return nil
}

// set is for the publisher. It takes nil for none.
func (all *attendants) set(id uint32, a *attendant) {
	page := &all[id/attendantPage]
	if page.Load() == nil && a == nil {
		return
	} else if page.Load() == nil {
		page.Store(new([attendantPage]atomic.Pointer[attendant]))
	}
	page.Load()[id%attendantPage].Store(a)
}

// attend routes, polices and tallies the packets that need it. While no service has such a need, it is not called.
func (e *engine) attend(jobs []job) {
	var logged jobSet
	for i := range jobs {
		j := &jobs[i]
		if !j.Found {
			continue
		}
		a := e.attendants.find(j.Flow.Target)
		if a == nil {
			continue
		}
		if a.outbound && j.Flow.Side() == flow.Client {
			j.backend = e.toOutside(j)
		}
		switch {
		case a.meter == nil || j.kind == packet.Error:
		case !e.police(j, a):
			e.drop(dropBandwidth)
			a.refusals[e.id].bandwidth.Add(1)
			j.Found = false
		case a.meter.log != nil && e.log.tally(j, a, e.now):
			logged |= only(i)
		}
	}
	// Only now, since the packets before a flow's last may be in this batch too.
	for ; logged != 0; logged = logged.rest() {
		if f := &jobs[logged.first()].Flow; e.flows.Finished(f) {
			e.log.finish(f)
		}
	}
}

func (e *engine) police(j *job, a *attendant) bool {
	byClient, first := j.Flow.Side() == flow.Client, &j.Tuple
	if !byClient {
		first = &j.Flow.Other
	}
	p := a.meter.ways[one(byClient == a.outbound)].policer(first, a.outbound)
	return p == nil || p.Allow(j.Len(), e.now)
}
