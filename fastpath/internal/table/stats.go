package table

import (
	"net/netip"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/spec"
)

// ServiceStats includes the traffic of backends that have since left.
type ServiceStats struct {
	counters.Traffic
	Drops    map[string]uint64 // by reason
	Backends map[netip.AddrPort]counters.Traffic
}

// ServiceStats is zero for a key that is not served.
func (p *Publisher) ServiceStats(key spec.Key) ServiceStats {
	s := p.Current.Load().Named(key)
	if s == nil {
		return ServiceStats{}
	}
	stats := ServiceStats{
		Drops:    p.targets.Counted(s.account).Drops(),
		Backends: make(map[netip.AddrPort]counters.Traffic, len(s.Backends)),
	}
	s.PolicyDrops.AddTo(stats.Drops)

	total := s.removed
	open := 0
	for _, b := range s.Backends {
		counted := p.targets.Counted(b.account)
		flows := p.targets.Flows(b.account)
		stats.Backends[b.Endpoint.AddrPort()] = counted.Traffic(flows)
		total = total.Plus(counted)
		open += flows
	}
	if s.Exit != nil {
		// The client of an egress flow is on the inside.
		total = total.Plus(p.targets.Counted(s.Exit.account).Reversed())
		open += p.targets.Flows(s.Exit.account)
	}
	stats.Traffic = total.Traffic(open)
	return stats
}
