package config

import (
	"maps"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
)

// withGuard adds the three blocks that VIPs and elastic addresses share.
func withGuard(known keys, g *model.FlowPolicy) keys {
	known["firewall"] = func(v value) { v.items(func(v value) { g.Firewall = append(g.Firewall, readRule(v)) }) }
	known["bandwidth"] = func(v value) { readBandwidth(v, &g.Bandwidth) }
	known["flowLog"] = func(v value) { g.FlowLog = readFlowLog(v) }
	return known
}

// named returns nil for a guard that does nothing.
func named(g model.FlowPolicy, owner string) *model.FlowPolicy {
	if g.Name = owner; g.IsZero() {
		return nil
	}
	return &g
}

// someInto is listInto for a list that would match all if it were left out.
func someInto[T comparable](target *[]T, parse func(string) (T, error)) func(value) {
	return func(v value) {
		if listInto(target, parse)(v); len(*target) == 0 {
			v.fail(ambiguous)
		}
	}
}

const ambiguous = "is empty, which could mean none or any; list some, or remove the key"

// filled is fields for a mapping in which a key without a value must not pass for one that was left out.
func (v value) filled(known keys) map[string]bool {
	given := v.fields(known)
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if !given[key] {
			v.report(v.key(key), "has no value; give it one, or remove the key")
		}
	}
	return given
}

func matchKeys(m *model.Match) keys {
	return keys{
		"direction":    into(&m.Direction, word),
		"protocol":     into(&m.Protocol, model.ParseIPProtocol),
		"sources":      someInto(&m.Sources, subnet),
		"destinations": someInto(&m.Destinations, subnet),
		"sourcePorts":  someInto(&m.SourcePorts, model.ParsePortRange),
		"ports":        someInto(&m.Ports, model.ParsePortRange),
	}
}

func readRule(v value) (r model.Rule) {
	r.Direction = model.Inbound
	known := matchKeys(&r.Match)
	known["action"], known["names"] = into(&r.Allow, model.ParseAction), someInto(&r.Names, model.ParseName)
	v.require(v.filled(known), "action")
	return r
}

func limitKeys(l *model.Limit) keys {
	return keys{"ingress": into(&l.Ingress, model.ParseBits), "egress": into(&l.Egress, model.ParseBits), "burst": into(&l.Burst, model.ParseBits)}
}

func readBandwidth(v value, b *model.Bandwidth) {
	known := limitKeys(&b.Limit)
	known["ranges"] = func(v value) {
		v.items(func(v value) {
			var l model.Limit
			known := limitKeys(&l)
			known["cidr"] = into(&l.CIDR, subnet)
			v.fields(known)
			b.Ranges = append(b.Ranges, l)
		})
	}
	v.fields(known)
}

// A block is on, unless it says otherwise.
func readFlowLog(v value) *model.FlowLog {
	l, enabled := model.DefaultFlowLog(), true
	var events []string
	filters := func(list *[]model.Match) func(value) {
		return func(v value) {
			v.items(func(v value) {
				var m model.Match
				v.filled(matchKeys(&m))
				*list = append(*list, m)
			})
		}
	}
	v.fields(keys{
		"enabled": into(&enabled, boolean),
		"events":  someInto(&events, oneOf("start", "end")),
		"include": filters(&l.Include),
		"exclude": filters(&l.Exclude),
		"rateLimit": func(v value) {
			v.fields(keys{"recordsPerSecond": into(&l.PerSecond, integer), "burst": into(&l.Burst, integer)})
		},
	})
	if len(events) > 0 {
		l.Start, l.End = slices.Contains(events, "start"), slices.Contains(events, "end")
	}
	if !enabled {
		return nil
	}
	return &l
}
