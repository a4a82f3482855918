package fastpath

import (
	"net/netip"
	"slices"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
)

const sweepInterval = time.Second

// A sweeper removes the flows that no packet comes to remove.
type sweeper struct {
	publisher *publisher
	flows     *flow.Writer
	checked   *host // the last one against which all flows were checked
}

func (p *publisher) newSweeper() *sweeper {
	return &sweeper{publisher: p, flows: p.counters[len(p.counters)-1].newWriter(p.flows)}
}

func (s *sweeper) sweep(now time.Duration) {
	h := s.publisher.current.Load().host
	s.flows.Sweep(flow.TickOf(now), func(f *flow.Flow) bool {
		if _, health := s.flows.Target(f.Target); health == flow.Gone {
			return true
		}
		if h == s.checked {
			return false
		}
		newest := s.publisher.current.Load() // this flow may be younger than the sweep
		s.reroute(newest.host, f)
		return newest.lostSource(f)
	})
	s.checked = h
	s.publisher.fragments.Sweep(now)
}

// reroute puts replies back on the route to their client, if they left it while its gateway had yet to answer.
func (s *sweeper) reroute(h *host, f *flow.Flow) {
	if _, routed := f.Back.Gateway(); routed || !f.Status().NAT() {
		return
	}
	if client, live := s.flows.Tuple(f); live {
		if gateway, ok := h.gateway(client.Src(), s.flows.Hash(&client)); ok {
			s.flows.SetBack(f, flow.BackVia(gateway))
		}
	}
}

// lostSource reports whether f's packets would come from an address that is no longer ours.
func (h *host) lostSource(f *flow.Flow) bool {
	switch f.Status().Kind() {
	case flow.FullNAT:
		_, ours := h.own[f.Other.Dst().IP()]
		return !ours
	case flow.Tunnelled:
		from := f.Other.Src().IP()
		_, ours := h.own[from]
		return !ours && !slices.ContainsFunc(h.TunnelSources, func(p netip.Prefix) bool { return p.Contains(from) })
	}
	return false
}
