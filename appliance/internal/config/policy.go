package config

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/appliance/internal/keys"
	"github.com/weir-lb/weir/ctrl/model"
)

// policyKeys are those that VIPs and elastic addresses share.
var policyKeys = keys.Table[model.FlowPolicy]{{
	Name:    "firewall",
	Meaning: "Rules that allow or drop new flows. The first that matches decides.",
	Value:   keys.Field(keys.List(ruleKeys), func(f *model.FlowPolicy) *[]model.Rule { return &f.Firewall }),
}, {
	Name:    "bandwidth",
	Meaning: "Limits on bits each second.",
	Value:   keys.Field(bandwidthKeys, func(f *model.FlowPolicy) *model.Bandwidth { return &f.Bandwidth }),
}, {
	Name:    "flowLog",
	Meaning: "Logs the start and the end of flows.",
	Value:   keys.Field(flowLog, func(f *model.FlowPolicy) **model.FlowLog { return &f.FlowLog }),
}}

// ownedBy names a policy for its owner. It returns nil for a policy that does nothing.
func ownedBy(owner string, policy model.FlowPolicy) *model.FlowPolicy {
	if policy.IsZero() {
		return nil
	}
	policy.Name = owner
	return &policy
}

// A key without a value is refused in a rule or a filter, because one that is left out matches all flows.
var (
	ruleKeys = keys.Mapping[model.Rule]{Name: "firewallRule", Strict: true, Finish: finishRule, Keys: slices.Concat(
		actionKeys,
		keys.Embed(matchKeys, func(r *model.Rule) *model.Match { return &r.Match }),
	)}
	filterKeys = keys.Mapping[model.Match]{Name: "flowFilter", Strict: true, Keys: matchKeys}
)

func finishRule(m keys.Fields, r *model.Rule) {
	if !m.Has("direction") {
		r.Direction = model.Inbound
	}
}

var actionKeys = keys.Table[model.Rule]{{
	Name: "action", Required: true,
	Meaning: "What happens to a flow that matches.",
	Value:   keys.Field(action, func(r *model.Rule) *bool { return &r.Allow }),
}, {
	Name:    "names",
	Meaning: "DNS names, whose addresses join the sources or, for egress, the destinations.",
	Value:   keys.Field(keys.NonEmptySet(dnsName), func(r *model.Rule) *[]string { return &r.Names }),
}}

var matchKeys = keys.Table[model.Match]{{
	Name:    "direction",
	Meaning: "egress is for flows that leave from an elastic address. A firewall rule's default is ingress.",
	Value: keys.Field(word(model.Inbound, model.Outbound),
		func(m *model.Match) *model.Direction { return &m.Direction }),
}, {
	Name:    "protocol",
	Meaning: "tcp, udp, icmp, sctp, gre, esp, or a number.",
	Value:   keys.Field(ipProtocol, func(m *model.Match) *model.IPProtocol { return &m.Protocol }),
}, {
	Name:    "sources",
	Meaning: "The ranges or addresses from which a flow comes.",
	Value:   keys.Field(keys.NonEmptySet(subnet), func(m *model.Match) *[]netip.Prefix { return &m.Sources }),
}, {
	Name:    "destinations",
	Meaning: "The ranges or addresses to which an egress flow goes.",
	Value:   keys.Field(keys.NonEmptySet(subnet), func(m *model.Match) *[]netip.Prefix { return &m.Destinations }),
}, {
	Name:    "sourcePorts",
	Meaning: "Source ports, and ranges such as 8000-8100.",
	Value: keys.Field(keys.NonEmptySet(portRange),
		func(m *model.Match) *[]model.PortRange { return &m.SourcePorts }),
}, {
	Name:    "ports",
	Meaning: "Destination ports, and ranges such as 8000-8100.",
	Value:   keys.Field(keys.NonEmptySet(portRange), func(m *model.Match) *[]model.PortRange { return &m.Ports }),
}}

var bandwidthKeys = keys.Mapping[model.Bandwidth]{Name: "bandwidth", Keys: append(
	keys.Embed(limitKeys, func(b *model.Bandwidth) *model.Limit { return &b.Limit }),
	keys.Key[model.Bandwidth]{
		Name:    "ranges",
		Meaning: "Limits for particular ranges, which replace the overall limit. The longest prefix wins.",
		Value:   keys.Field(keys.List(rangeKeys), func(b *model.Bandwidth) *[]model.Limit { return &b.Ranges }),
	},
)}

var rangeKeys = keys.Mapping[model.Limit]{Name: "bandwidthRange", Keys: slices.Concat(limitKeys, keys.Table[model.Limit]{{
	Name: "cidr", Required: true,
	Meaning: "The range of the far end, or else of the inside source.",
	Value:   keys.Field(subnet, func(l *model.Limit) *netip.Prefix { return &l.CIDR }),
}})}

var limitKeys = keys.Table[model.Limit]{{
	Name:    "ingress",
	Meaning: "Bits each second towards the backends. A bare number counts megabits; 500k and 1G work too.",
	Value:   keys.Field(bits, func(l *model.Limit) *int64 { return &l.Ingress }),
}, {
	Name:    "egress",
	Meaning: "Bits each second from the backends, in the same units.",
	Value:   keys.Field(bits, func(l *model.Limit) *int64 { return &l.Egress }),
}, {
	Name:    "burst",
	Meaning: "Bits that may pass at once, in the same units. The default is a quarter of a second's worth.",
	Value:   keys.Field(bits, func(l *model.Limit) *int64 { return &l.Burst }),
}}

type flowLogBlock struct {
	model.FlowLog
	enabled bool
	events  []string
}

var flowLog = keys.Draft(flowLogKeys, func(f flowLogBlock) *model.FlowLog {
	if !f.enabled {
		return nil
	}
	f.Start = len(f.events) == 0 || slices.Contains(f.events, "start")
	f.End = len(f.events) == 0 || slices.Contains(f.events, "end")
	return &f.FlowLog
})

var flowLogKeys = keys.Mapping[flowLogBlock]{Name: "flowLog", Keys: keys.Table[flowLogBlock]{{
	Name: "enabled", Default: "true",
	Meaning: "false turns the log off.",
	Value:   keys.Field(boolean, func(f *flowLogBlock) *bool { return &f.enabled }),
}, {
	Name:    "events",
	Meaning: "What is logged of a flow. The default is both events.",
	Value: keys.Field(keys.NonEmptySet(oneOf("start", "end")),
		func(f *flowLogBlock) *[]string { return &f.events }),
}, {
	Name:    "include",
	Meaning: "Logs only the flows that match one of these filters.",
	Value:   keys.Field(keys.List(filterKeys), func(f *flowLogBlock) *[]model.Match { return &f.Include }),
}, {
	Name:    "exclude",
	Meaning: "Logs no flow that matches one of these filters.",
	Value:   keys.Field(keys.List(filterKeys), func(f *flowLogBlock) *[]model.Match { return &f.Exclude }),
}, {
	Name: "rateLimit", Default: "{}",
	Meaning: "Limits the number of records.",
	Value:   keys.Field(recordLimitKeys, func(f *flowLogBlock) *model.FlowLog { return &f.FlowLog }),
}}}

var recordLimitKeys = keys.Mapping[model.FlowLog]{Keys: keys.Table[model.FlowLog]{{
	Name: "recordsPerSecond", Default: fmt.Sprint(model.DefaultFlowLog().PerSecond),
	Meaning: "The records that may be written each second.",
	Value:   keys.Field(integer, func(f *model.FlowLog) *int { return &f.PerSecond }),
}, {
	Name: "burst", Default: fmt.Sprint(model.DefaultFlowLog().Burst),
	Meaning: "The records that may be written at once.",
	Value:   keys.Field(integer, func(f *model.FlowLog) *int { return &f.Burst }),
}}}

var (
	action     = keys.Scalar(keys.Choice("allow", "drop"), model.ParseAction)
	dnsName    = keys.Scalar(keys.String, model.ParseName)
	ipProtocol = keys.Scalar(keys.Quantity, model.ParseIPProtocol)
	portRange  = keys.Scalar(keys.Quantity, model.ParsePortRange)
	bits       = keys.Scalar(keys.Quantity, model.ParseBits)
)
