package decide

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/names"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// Policy returns a flow policy in the fast path's terms, with the addresses of DNS names in its rules.
// Edited says that the firewall has changed lately.
func Policy(policy *model.FlowPolicy, edited bool, resolve func(string) names.Answer) *fastpath.Policy {
	if policy == nil {
		return nil
	}
	out := &fastpath.Policy{Name: policy.Name, Log: flowLog(policy.FlowLog)}
	hasNames := len(policy.Names()) > 0
	for _, r := range policy.Firewall {
		forNew, forOpen := withNames(r, edited, resolve)
		out.Firewall = append(out.Firewall, forNew)
		if hasNames {
			out.Lenient = append(out.Lenient, forOpen)
		}
	}
	for _, l := range append([]model.Limit{policy.Bandwidth.Limit}, policy.Bandwidth.Ranges...) {
		if l.Ingress != 0 {
			out.Limits = append(out.Limits, bandwidth(l, l.Ingress, false))
		}
		if l.Egress != 0 {
			out.Limits = append(out.Limits, bandwidth(l, l.Egress, true))
		}
	}
	return out
}

func bandwidth(l model.Limit, rate int64, outward bool) fastpath.Bandwidth {
	// TCP may wait 200 ms after a policer has dropped its whole window, so the bucket must save up for that long.
	defaultBurst := max(rate/4, 8*64<<10)
	return fastpath.Bandwidth{Outward: outward, Prefix: l.CIDR, PerSecond: rate, Burst: cmp.Or(l.Burst, defaultBurst)}
}

func rule(allow bool, direction model.Direction, m model.Match) fastpath.Rule {
	r := fastpath.Rule{Allow: allow, Outbound: direction == model.Outbound, Protocol: uint8(m.Protocol)}
	// An empty list must stay nil, which matches all.
	r.Sources = append(r.Sources, m.Sources...)
	r.Destinations = append(r.Destinations, m.Destinations...)
	for _, p := range m.SourcePorts {
		r.SourcePorts = append(r.SourcePorts, fastpath.PortRange(p))
	}
	for _, p := range m.Ports {
		r.Ports = append(r.Ports, fastpath.PortRange(p))
	}
	return r
}

// withNames returns a rule for new flows, and one for open flows.
//
// An open flow may go to an address that a name had before this process began, or has on another appliance.
// So an allow rule holds open flows to the addresses known here only after an edit. A drop rule takes any new
// flow that a name may yet turn out to match, and spares open flows until it does.
func withNames(r model.Rule, edited bool, resolve func(string) names.Answer) (forNew, forOpen fastpath.Rule) {
	base := rule(r.Allow, r.Direction, r.Match)
	if len(r.Names) == 0 {
		return base, base
	}
	current := append([]netip.Prefix{}, base.Sources...) // never nil, which would match all
	if base.Outbound {
		current = append([]netip.Prefix{}, base.Destinations...)
	}
	former := []netip.Prefix{}
	var unknown []netip.Prefix
	allTried := true
	for _, name := range r.Names {
		answer := resolve(name)
		current = appendHosts(current, answer.Addrs)
		former = appendHosts(former, answer.Former)
		unknown = append(unknown, unknownFamilies(answer)...)
		allTried = allTried && answer.Tried
	}
	switch {
	case !r.Allow:
		return withRemote(base, append(slices.Clip(current), unknown...)), withRemote(base, current)
	case edited && allTried:
		return withRemote(base, current), withRemote(base, append(former, current...))
	}
	return withRemote(base, current), withRemote(base, nil)
}

// withRemote replaces the addresses of a rule's far end.
func withRemote(r fastpath.Rule, remote []netip.Prefix) fastpath.Rule {
	if r.Outbound {
		r.Destinations = remote
	} else {
		r.Sources = remote
	}
	return r
}

// unknownFamilies returns all the addresses of each family for which no server has answered.
func unknownFamilies(answer names.Answer) (all []netip.Prefix) {
	if !answer.Known4 {
		all = append(all, netip.PrefixFrom(netip.IPv4Unspecified(), 0))
	}
	if !answer.Known6 {
		all = append(all, netip.PrefixFrom(netip.IPv6Unspecified(), 0))
	}
	return all
}

func appendHosts(list []netip.Prefix, addrs []netip.Addr) []netip.Prefix {
	for _, addr := range addrs {
		list = append(list, netip.PrefixFrom(addr, addr.BitLen()))
	}
	return list
}

func flowLog(l *model.FlowLog) *fastpath.FlowLog {
	if l == nil {
		return nil
	}
	rest := filterRules(len(l.Include) == 0, []model.Match{{}})
	return &fastpath.FlowLog{
		Start: l.Start, End: l.End, PerSecond: l.PerSecond, Burst: l.Burst,
		Filter: slices.Concat(filterRules(false, l.Exclude), filterRules(true, l.Include), rest),
	}
}

// filterRules gives a filter without a direction a rule for each.
func filterRules(allow bool, filters []model.Match) (rules []fastpath.Rule) {
	for _, m := range filters {
		for _, direction := range []model.Direction{model.Inbound, model.Outbound} {
			if cmp.Or(m.Direction, direction) == direction {
				rules = append(rules, rule(allow, direction, m))
			}
		}
	}
	return rules
}
