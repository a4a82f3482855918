package policy

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
)

// DenyAll returns a firewall that lets nobody in.
func DenyAll() []model.Rule { return []model.Rule{{Match: model.Match{Direction: model.Inbound}}} }

// An Exposure is some of a Service's ports, as another address offers them.
type Exposure struct {
	Protocol model.IPProtocol
	Ports    model.PortRange // of the Service
	First    uint16          // the port that stands for Ports.First
}

// Confine returns a firewall that judges an exposure as the Service's rules judge its own ports, and allows all else.
func Confine(rules []model.Rule, e Exposure) (confined []model.Rule) {
	scope := model.Rule{
		Match: model.Match{Direction: model.Inbound, Protocol: e.Protocol, Ports: []model.PortRange{e.Ports}},
	}
	shift := e.First - e.Ports.First
	for _, r := range slices.Concat(rules, DenyAll()) {
		r, overlaps := overlap(scope, r)
		if !overlaps {
			continue
		}
		r.Ports = slices.Clone(r.Ports)
		for i, p := range r.Ports {
			r.Ports[i] = model.PortRange{First: p.First + shift, Last: p.Last + shift}
		}
		confined = append(confined, r)
	}
	return append(confined, model.Rule{Allow: true, Match: model.Match{Direction: model.Inbound}})
}

// Rules multiply, so two tenants' firewalls could otherwise hold up every change.
const maxWork = 2_000_000

// Intersect returns a firewall that lets in only what all of them do. Only the first may have rules
// for egress. It returns false if that takes too much work.
func Intersect(first []model.Rule, others ...[]model.Rule) ([]model.Rule, bool) {
	var inbound, outbound []model.Rule
	for _, r := range first {
		if r.Direction == model.Inbound {
			inbound = append(inbound, r)
		} else {
			outbound = append(outbound, r)
		}
	}
	budget := maxWork
	for _, other := range others {
		if len(inbound) == 0 {
			inbound = other
			continue
		}
		inbound = product(other, slices.Concat(inbound, DenyAll()), &budget)
		if budget < 0 {
			return nil, false
		}
	}
	return slices.Concat(inbound, outbound), true
}

// product replaces each rule of outer that allows with the rules of inner, narrowed to its flows.
// It takes its work from budget, and gives up once that is negative.
func product(outer, inner []model.Rule, budget *int) (rules []model.Rule) {
	for _, scope := range outer {
		if !scope.Allow {
			rules = append(rules, scope)
			continue
		}
		for _, r := range inner {
			*budget -= size(scope) + size(r)
			if *budget < 0 {
				return nil
			}
			if both, overlaps := overlap(scope, r); overlaps {
				rules = append(rules, both)
			}
			if r.Protocol == 0 && size(r) == 1 { // it matches all, so no later rule counts
				break
			}
		}
	}
	return rules
}

func size(r model.Rule) int {
	return 1 + len(r.Sources) + len(r.Names) + len(r.Ports) + len(r.SourcePorts)
}

// overlap returns r for only the flows that scope matches too. A name's addresses are not known here, so where
// both have sources and either has names, a rule that allows may match fewer flows, and one that drops more.
func overlap(scope, r model.Rule) (model.Rule, bool) {
	otherProtocol := scope.Protocol != 0 && r.Protocol != 0 && scope.Protocol != r.Protocol
	if r.Direction != scope.Direction || otherProtocol {
		return r, false
	}
	r.Protocol = cmp.Or(r.Protocol, scope.Protocol)
	var ports, sourcePorts bool
	r.Ports, ports = commonPorts(scope.Ports, r.Ports)
	r.SourcePorts, sourcePorts = commonPorts(scope.SourcePorts, r.SourcePorts)
	sources := true
	switch {
	case len(scope.Sources)+len(scope.Names) == 0:
	case len(r.Sources)+len(r.Names) == 0:
		r.Sources, r.Names = scope.Sources, scope.Names
	case r.Allow || len(scope.Names)+len(r.Names) == 0:
		r.Sources = commonPrefixes(scope.Sources, r.Sources)
		r.Names = slices.DeleteFunc(slices.Clone(r.Names), func(name string) bool {
			return !slices.Contains(scope.Names, name)
		})
		sources = len(r.Sources)+len(r.Names) > 0
	}
	return r, ports && sourcePorts && sources
}

// commonPorts takes an empty list for all ports, and returns false for none.
func commonPorts(a, b []model.PortRange) (common []model.PortRange, some bool) {
	if len(a) == 0 {
		return b, true
	}
	if len(b) == 0 {
		return a, true
	}
	for _, p := range a {
		for _, q := range b {
			both := model.PortRange{First: max(p.First, q.First), Last: min(p.Last, q.Last)}
			if both.First <= both.Last {
				common = append(common, both)
			}
		}
	}
	return common, len(common) > 0
}

// commonPrefixes returns those of each list that lie within one of the other.
func commonPrefixes(a, b []netip.Prefix) (common []netip.Prefix) {
	type entry struct {
		netip.Prefix
		list int
	}
	var all []entry
	for i, list := range [][]netip.Prefix{a, b} {
		for _, p := range list {
			all = append(all, entry{p, i})
		}
	}
	slices.SortFunc(all, func(p, q entry) int { return cmp.Or(p.Addr().Compare(q.Addr()), p.Bits()-q.Bits()) })
	var widest [2]netip.Prefix // of each list, around the current address
	for _, e := range all {
		if widest[1-e.list].Contains(e.Addr()) {
			common = append(common, e.Prefix)
		}
		if !widest[e.list].Contains(e.Addr()) {
			widest[e.list] = e.Prefix
		}
	}
	return common
}
