package migrate

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/weir-lb/weir/appliance/internal/manifest"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// addFirewall adds the security groups' rules for one direction, and drops the rest, as a group does.
func (e *elasticIP) addFirewall(direction string, rules []*manifest.Field) {
	slices.SortStableFunc(rules, func(a, b *manifest.Field) int {
		return cmp.Or(byTier(a, b), byPriority(a, b), dropsFirst(a, b))
	})
	for _, f := range rules {
		if r := e.convertRule(direction, f); !r.omitted {
			e.Spec.Firewall = append(e.Spec.Firewall, r.Rule)
		}
	}
	e.Spec.Firewall = append(e.Spec.Firewall, v1alpha1.Rule{Action: "drop", Match: v1alpha1.Match{Direction: direction}})
}

func byTier(a, b *manifest.Field) int {
	return cmp.Compare(a.Spec("tier").Number(0, 255), b.Spec("tier").Number(0, 255))
}

// dropsFirst fails closed between rules of one priority, where OVN's choice is undefined.
func dropsFirst(a, b *manifest.Field) int {
	rank := func(f *manifest.Field) int {
		if f.At("policy").Word() == "allow" {
			return 1
		}
		return 0
	}
	return rank(a) - rank(b)
}

// A groupRule is a security group's rule that is being converted.
type groupRule struct {
	v1alpha1.Rule
	omitted bool
}

// loseCondition is for a condition that Weir cannot express: an allow is left out, and a drop matches without it.
func (r *groupRule) loseCondition(f *manifest.Field, why string) {
	if r.Action == "allow" {
		r.omitted = true
		f.Lose(why + ", so the rule is left out")
	} else {
		f.Lose(why + ", so the rule drops more")
	}
}

func (e *elasticIP) convertRule(direction string, f *manifest.Field) groupRule {
	f.At("priority").MarkRead()
	var r groupRule
	r.Direction = direction
	r.Action = f.At("policy").Required().OneOf("allow", "drop", "pass")
	if r.Action == "pass" {
		r.Action = "drop"
		f.At("policy").Lose("Weir has no further tier, so the rule drops")
	}
	isIPv6 := f.At("ipVersion").OneOf("ipv4", "ipv6") == "ipv6"
	r.omitted = isIPv6 != e.addr.Is6()
	e.convertAddresses(&r, f)
	e.convertPorts(&r, f)
	return r
}

func (e *elasticIP) convertAddresses(r *groupRule, f *manifest.Field) {
	remote := cidrs(f.At("remoteAddress"))
	local := f.At("localAddress").Prefixes()
	if f.At("remoteType").OneOf("address", "securityGroup") == "securityGroup" {
		remote = nil
		r.loseCondition(f.At("remoteSecurityGroup"), "Weir does not know a group's members")
	}
	if r.Direction == "egress" {
		r.Sources = texts[v1alpha1.Subnet](local)
		r.Destinations = remote
		return
	}
	r.Sources = remote
	switch {
	case len(local) == 0:
	case e.Spec.Floating == nil:
		r.loseCondition(f.At("localAddress"), "Weir's firewall comes before the choice of a backend")
	case !anyContains(local, e.Spec.Floating.Target.Addr()):
		r.omitted = true
	}
}

func (e *elasticIP) convertPorts(r *groupRule, f *manifest.Field) {
	protocol := f.At("protocol").OneOf("all", "icmp", "tcp", "udp")
	first := f.At("portRangeMin")
	last := f.At("portRangeMax")
	ports := portRange(first, last)
	sourcePorts := portRange(f.At("sourcePortRangeMin"), f.At("sourcePortRangeMax"))
	if protocol != "all" && protocol != "" {
		r.Protocol = new(intstr.FromString(protocol))
	}
	if protocol != "tcp" && protocol != "udp" {
		return
	}
	r.Ports = ports
	r.SourcePorts = sourcePorts
	// A group sees the pods' ports, and Weir's firewall those of the forwards.
	if r.Direction == "ingress" && e.Spec.Floating == nil && len(ports) > 0 {
		r.Ports = e.externalPorts(protocol, max(first.Port(), 1), cmp.Or(last.Port(), first.Port()), r.Action == "allow")
		r.omitted = r.omitted || len(r.Ports) == 0
	}
}

// externalPorts returns the ports of the forwards that lead into a range of the pods' ports. A forward counts if any of
// its backends is in the range or, with needAll, if all are.
func (e *elasticIP) externalPorts(protocol string, first, last int32, needAll bool) (ports []intstr.IntOrString) {
	for _, f := range e.Spec.Forwards {
		from := f.Port
		to := max(f.Port, f.PortEnd)
		within := 0
		for _, b := range f.Backends {
			keepsPort := b.Port == 0
			if keepsPort {
				from = max(from, first)
				to = min(to, last)
			}
			if keepsPort && from <= to || first <= b.Port && b.Port <= last {
				within++
			}
		}
		if f.Protocol == protocol && within > 0 && (!needAll || within == len(f.Backends)) {
			ports = append(ports, portOrRange(from, to))
		}
	}
	return ports
}
