package ctrl

import (
	"cmp"

	"github.com/weir-lb/weir/ctrl/internal/names"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// fastGuard puts the addresses of names into the rules.
func fastGuard(g *model.FlowPolicy, edited bool, resolve func(string) names.Answer) *fastpath.Guard {
	if g == nil {
		return nil
	}
	fast := &fastpath.Guard{Name: g.Name, Log: fastLog(g.FlowLog)}
	named := len(g.Names()) > 0
	for _, r := range g.Firewall {
		fresh, open := withNames(r, edited, resolve)
		if fast.Firewall = append(fast.Firewall, fresh); named {
			fast.Lenient = append(fast.Lenient, open)
		}
	}
	for _, l := range append([]model.Limit{g.Bandwidth.Limit}, g.Bandwidth.Ranges...) {
		for i, rate := range []int64{l.Ingress, l.Egress} {
			if rate != 0 {
				fast.Limits = append(fast.Limits, fastpath.Bandwidth{Outward: i == 1, Prefix: l.CIDR, PerSecond: rate, Burst: cmp.Or(l.Burst, defaultBurst(rate))})
			}
		}
	}
	return fast
}

// TCP may wait 200 ms after a policer has dropped its whole window, and the bucket must be able to save up for that long.
func defaultBurst(rate int64) int64 { return max(rate/4, 8*64<<10) }

func fastRule(allow bool, direction model.Direction, m model.Match) fastpath.Rule {
	r := fastpath.Rule{Allow: allow, Outbound: direction == model.Outbound, Protocol: uint8(m.Protocol)}
	r.Sources, r.Destinations = append(r.Sources, m.Sources...), append(r.Destinations, m.Destinations...) // nil if empty
	for _, p := range m.SourcePorts {
		r.SourcePorts = append(r.SourcePorts, fastpath.PortRange(p))
	}
	for _, p := range m.Ports {
		r.Ports = append(r.Ports, fastpath.PortRange(p))
	}
	return r
}

func fastLog(l *model.FlowLog) *fastpath.FlowLog {
	if l == nil {
		return nil
	}
	fast := &fastpath.FlowLog{Start: l.Start, End: l.End, PerSecond: l.PerSecond, Burst: l.Burst}
	add := func(allow bool, filters ...model.Match) {
		for _, m := range filters {
			for _, direction := range []model.Direction{model.Inbound, model.Outbound} {
				if cmp.Or(m.Direction, direction) == direction {
					fast.Filter = append(fast.Filter, fastRule(allow, direction, m))
				}
			}
		}
	}
	add(false, l.Exclude...)
	add(true, l.Include...)
	add(len(l.Include) == 0, model.Match{})
	return fast
}
