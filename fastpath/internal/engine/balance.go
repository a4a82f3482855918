package engine

import (
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/table"
)

// Of more backends than this, leastConnections compares only so many, beginning at the one that Maglev picks.
const loadSample = 32

// pick needs a usable backend. A packet that opens no flow gets the one that another appliance would have chosen.
func (e *Engine) pick(s *table.Service, t *packet.Tuple, opens bool) *table.Backend {
	if s.Affinity != 0 {
		return e.pickByAffinity(s, t, opens)
	}
	return e.balance(s, t, opens)
}

func (e *Engine) balance(s *table.Service, t *packet.Tuple, opens bool) *table.Backend {
	first := s.Maglev.Pick(t)
	best := s.Usable[first]
	if !s.LeastConnections || !opens {
		return best
	}
	fewest := e.shared.Counters.Flows(best.Ref())
	for i := 1; i < min(len(s.Usable), loadSample); i++ {
		b := s.Usable[(first+i)%len(s.Usable)]
		flows := e.shared.Counters.Flows(b.Ref())
		if flows*best.Weight < fewest*b.Weight {
			best = b
			fewest = flows
		}
	}
	return best
}

// pickByAffinity returns the backend that a client had last time, if that is usable. Otherwise
// it picks by the addresses alone, so that racing workers, and other appliances, agree.
func (e *Engine) pickByAffinity(s *table.Service, t *packet.Tuple, opens bool) (b *table.Backend) {
	clients := e.shared.Affinity
	client := clients.Client(uint64(s.Ref()), t.Src())
	if mark, known := clients.Recall(client, e.tick, s.Affinity); known {
		b = s.Marked(mark)
	}
	if b == nil {
		var addrs packet.Tuple
		addrs.Set(t.Src().WithPort(0), t.Dst().WithPort(0))
		b = e.balance(s, &addrs, opens)
	}
	if opens && !e.dryRun {
		clients.Remember(client, b.Mark(), e.tick)
	}
	return b
}
