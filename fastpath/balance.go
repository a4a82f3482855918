package fastpath

import (
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// Of more backends than this, leastConnections compares so many, from one that Maglev picks.
const loadSample = 32

// pick needs a usable backend. A packet that opens no flow gets the one that another appliance would have chosen.
func (e *engine) pick(s *service, t *packet.Tuple, opens bool) *backend {
	if s.affinity != 0 {
		return e.familiar(s, t, opens)
	}
	return e.balance(s, t, opens)
}

func (e *engine) balance(s *service, t *packet.Tuple, opens bool) *backend {
	first := s.maglev.Pick(t)
	best := s.usable[first]
	if !s.leastBusy || !opens {
		return best
	}
	least := gauge(e.everyone, best.account)
	for i := 1; i < min(len(s.usable), loadSample); i++ {
		b := s.usable[(first+i)%len(s.usable)]
		if load := gauge(e.everyone, b.account); load*best.weight < least*b.weight {
			best, least = b, load
		}
	}
	return best
}

// limited reports whether a flow counts towards its service's limit. No single packet, which anyone could forge, makes one that does.
func limited(s flow.State) bool { return s.Assured() && s != flow.Answered }

func (e *engine) full(s *service) bool {
	return s.maxFlows != 0 && gauge(e.everyone, s.account) >= s.maxFlows
}

// oneTooMany reports whether j would complete a handshake that began while there was still room.
func (e *engine) oneTooMany(j *job) bool {
	status := j.Flow.Status()
	if status.State() != flow.Accepted || j.Flow.Side() != flow.Client {
		return false
	}
	s := e.table.service(j.Tuple.Dst())
	return s != nil && e.full(s) && status.Next(&j.Packet, flow.Client).State().Assured() && !e.flows.Changed(&j.Flow)
}
