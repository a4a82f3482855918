package engine

import (
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
)

// A search that finds no free port chooses one of the flows that it has met. For a resolver's backend, most of
// those have had their answers, and the oldest gives way. In a flood, most are not assured, and only those do.

const (
	// Of so many flows that could give up their port, the one that needs it least does.
	evictionSample = 16
	// Even a backend that has always been quick may be this late. Only in a flood is that not waited for.
	gracePeriod = time.Second
	// It takes so many flows in their grace period to show a flood.
	minFloodSample = 4
)

// An offer is a flow that holds a port, and how much it needs that.
type offer struct {
	flow flow.Flow
	try  uint32
	need flow.Need
	idle time.Duration
	own  bool // it is from the new flow's address
}

// offerOf describes the flow that a try has found.
func (e *Engine) offerOf(c *candidate, try uint32, overShare bool) offer {
	f := &c.job.Flow
	o := offer{flow: *f, try: try, need: e.flows.Need(f, e.tick), idle: e.flows.Idle(f, e.tick)}
	o.own = f.Other.Src().SameAddr(c.job.Tuple.Src())
	othersStream := o.need == flow.Resting && !o.own
	if overShare && othersStream || c.isPortless() && f.Status().State().Assured() {
		o.need = flow.Needed
	}
	return o
}

// A portSearch is what the tries for one flow have seen.
type portSearch struct {
	short     bool // another search has just found no free port
	overShare bool
	done      bool
	// A flood comes from many addresses. A client that meets its own requests is just busy.
	ownInGrace bool

	taken, unassured int // flows that were met
	sampled          int // of those, the ones that could give way, and count towards evictionSample
	inGrace          int // of those, the ones that are Overdue, but have waited less than gracePeriod
	best             struct{ ofAll, unassured, inGrace bestOffer }
}

type bestOffer struct {
	offer
	found bool
}

func (b *bestOffer) consider(o *offer) {
	if !b.found || o.need < b.need || o.need == b.need && o.idle > b.idle {
		*b = bestOffer{*o, true}
	}
}

func (s *portSearch) note(o offer) {
	state := o.flow.Status().State()
	s.taken++
	if !state.Assured() {
		s.unassured++
	}
	switch {
	case o.need == flow.Needed:
		return
	case o.need == flow.Overdue && o.idle < gracePeriod:
		s.inGrace++
		s.ownInGrace = s.ownInGrace || o.own
		s.best.inGrace.consider(&o)
	case state.Assured():
		s.best.ofAll.consider(&o)
	default:
		s.best.ofAll.consider(&o)
		s.best.unassured.consider(&o)
	}
	// A flow that has been answered may well be real, so it ends no search while ports may be free.
	if answered := state.Assured() || state == flow.Unconfirmed; !answered || s.short || s.overShare {
		s.sampled++
	}
	s.done = s.sampled >= evictionSample
}

// evictee returns the flow that is to give up its port. Where most are not assured there may be
// a flood from forged sources, which must evict its own first, and never a stream.
func (s *portSearch) evictee() (*offer, bool) {
	best := &s.best.ofAll
	if 2*s.unassured > s.taken {
		best = &s.best.unassured
	}
	flooded := s.inGrace >= minFloodSample && 8*s.inGrace > s.taken && !s.ownInGrace
	if flooded && (!best.found || best.need > flow.Overdue) {
		best = &s.best.inGrace
	}
	if !best.found && s.best.ofAll.need == flow.Spent { // the rest may just be waiting for a slow backend
		best = &s.best.ofAll
	}
	return &best.offer, best.found
}
