package table

import (
	"net/netip"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/spec"
)

// ServiceStats includes the traffic of backends that have since left.
type ServiceStats struct {
	counters.Traffic
	Drops    map[string]uint64 // by reason
	Backends map[netip.AddrPort]counters.Traffic
	Pressure Pressure
	SYNProxy SYNProxyStats
}

// SYNProxyStats describes one service's SYN proxy.
type SYNProxyStats struct {
	Active   bool   `json:"active"`   // SYNs are answered with cookies just now
	Cookies  uint64 `json:"cookies"`  // that were sent
	Accepted uint64 `json:"accepted"` // that came back, and opened a flow
}

// ServiceStats is zero for a key that is not served.
func (p *Publisher) ServiceStats(key spec.Key, now time.Duration) ServiceStats {
	s := p.Current.Load().Named(key)
	if s == nil {
		return ServiceStats{}
	}
	stats := ServiceStats{
		Drops:    p.targets.Counted(s.account).Drops(),
		Backends: make(map[netip.AddrPort]counters.Traffic, len(s.Backends)),
		Pressure: s.Pressure(now),
		SYNProxy: SYNProxyStats{
			Active:   s.UsesCookies(now),
			Cookies:  s.Stress.Cookies.Load(),
			Accepted: s.Stress.CookiesAccepted.Load(),
		},
	}
	stats.Drops[counters.DropSourceLimit.String()] = s.Stress.SourceLimited.Load()
	s.PolicyDrops.AddTo(stats.Drops)

	total := s.removed
	open, dormant := 0, 0
	for _, b := range s.Backends {
		counted := p.targets.Counted(b.account)
		flows, silent := p.targets.Flows(b.account), p.targets.DormantFlows(b.account)
		stats.Backends[b.Endpoint.AddrPort()] = counted.Traffic(flows, silent)
		total = total.Plus(counted)
		open += flows
		dormant += silent
	}
	if s.Exit != nil {
		// The client of an egress flow is on the inside.
		total = total.Plus(p.targets.Counted(s.Exit.account).Reversed())
		open += p.targets.Flows(s.Exit.account)
	}
	stats.Traffic = total.Traffic(open, dormant)
	return stats
}
