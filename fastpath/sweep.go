package fastpath

import (
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
)

const sweepInterval = time.Second

// A sweeper removes the flows that no packet comes to remove.
type sweeper struct {
	publisher *publisher
	flows     *flow.Writer
	checked   *host // the last one against which source addresses were checked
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
		if h == s.checked || f.Status().Kind() != flow.FullNAT {
			return false
		}
		// The newest table, because this flow may be younger than the sweep.
		_, ours := s.publisher.current.Load().own[f.Other.Dst().IP()]
		return !ours
	})
	s.checked = h
	s.publisher.fragments.Sweep(now)
}
