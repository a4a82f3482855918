package fastpath

import (
	"net/netip"
	"slices"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

const sweepInterval = time.Second

// A sweeper removes the flows that no packet comes to remove.
type sweeper struct {
	publisher *publisher
	flows     *flow.Writer
	checked   surroundings // the last against which all flows were checked
	editions  [2]uint64    // likewise, of the last two sweeps
}

// surroundings are what makes a flow's addresses and routes right.
type surroundings struct {
	*host
	borrowed *map[netip.Addr]bool
}

func (p *publisher) surroundings() surroundings {
	return surroundings{p.current.Load().host, p.borrowed.Load()}
}

func (p *publisher) newSweeper() *sweeper {
	return &sweeper{publisher: p, flows: p.newWriter(p.sweeperCounters())}
}

func (s *sweeper) sweep(now time.Duration) {
	s.publisher.fragments.Sweep(now)
	if s.publisher.current.Load().unsettled { // timeouts and source addresses may be yet to come
		return
	}
	// Twice, since a worker may add a flow by the old table just after the first time.
	if edition := s.publisher.current.Load().edition; edition != s.editions[0] {
		s.editions = [2]uint64{s.editions[1], edition}
		s.flows.Purge(func(client *packet.Tuple, f *flow.Flow) bool {
			return s.publisher.current.Load().forbids(client, f, s.flows.Owner(f))
		})
	}
	h := s.publisher.surroundings()
	s.flows.Sweep(flow.TickOf(now), func(f *flow.Flow) bool {
		if _, health := s.flows.Target(f.Target); health == flow.Gone {
			return true
		}
		if h == s.checked {
			return false
		}
		newest := s.publisher.surroundings() // this flow may be younger than the sweep
		s.reroute(newest.host, f)
		return newest.lostSource(f) && s.publisher.current.Load().elastic(f.Other.Dst()) == nil
	})
	s.checked = h
}

// forbids reports whether an open flow has lost its rule. It stays with its service, even if another would now win.
func (t *table) forbids(client *packet.Tuple, f *flow.Flow, owner uint32) bool {
	if isOutbound(f.Status(), client, &f.Other) {
		s := t.elastic(f.Other.Dst())
		return s != nil && !s.letsOut(client)
	}
	s := t.owner(client.Dst(), owner)
	return s != nil && !s.guard.open.Allows(client, false)
}

// reroute puts replies back on the route to their client, if they left it while its gateway had yet to answer.
func (s *sweeper) reroute(h *host, f *flow.Flow) {
	if _, routed := f.Back.Gateway(); routed || !f.Status().Action().Translates() {
		return
	}
	if client, live := s.flows.Tuple(f); live {
		if gateway, ok := h.gatewayBack(&client, s.flows.Hash(&client)); ok {
			s.flows.SetBack(f, flow.BackVia(gateway))
		}
	}
}

// lostSource reports whether f's packets would come from an address that is no longer ours to use.
func (h surroundings) lostSource(f *flow.Flow) bool {
	switch f.Status().Action() {
	case flow.FullNAT:
		from := f.Other.Dst().IP()
		return !h.keeps(from) && !(*h.borrowed)[from]
	case flow.Encapsulate:
		from := f.Other.Src().IP()
		return !h.keeps(from) && !slices.ContainsFunc(h.TunnelSources, func(p netip.Prefix) bool { return p.Contains(from) })
	}
	return false
}
