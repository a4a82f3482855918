package migrate

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Each of a pod's networks has an annotation that ends so.
const groupsSuffix = ".kubernetes.io/security_groups"

// securityGroups gives each ElasticIP the groups of the pods behind it.
func (m *Import) securityGroups() {
	groups := m.all(ovnGroup, "SecurityGroup")
	for _, e := range m.elastics {
		if !e.hasRules() {
			continue
		}
		own, known := e.groups(groups)
		var ingress, egress []*field
		for _, g := range own {
			g.spec("tier").read = true
			g.used, ingress, egress = true, append(ingress, g.spec("ingressRules").items()...), append(egress, g.spec("egressRules").items()...)
		}
		if known && len(own) == 0 {
			continue
		}
		if len(e.Spec.Firewall) > 0 {
			e.from.root.note("its pods have security groups as well, which are not merged with its own firewall, so that lets nobody in; write it")
			e.Spec.Firewall = shut
			continue
		}
		e.guard("ingress", ingress)
		if e.Spec.Floating != nil || e.Spec.Egress != nil {
			e.guard("egress", egress)
		}
	}
	loseUnused(groups, "guards no address of the input")
}

// groups returns false, and says so, if it cannot tell which they are.
func (e *elastic) groups(all []*object) (own []*object, known bool) {
	var (
		said []*field
		seen []netip.Addr
	)
	for _, pod := range e.from.context("", "Pod") {
		if !e.leadsTo(pod) {
			continue
		}
		for _, a := range pod.groupLists() {
			if !slices.ContainsFunc(said, func(other *field) bool { return other.peek() == a.peek() }) {
				said = append(said, a)
			}
		}
		seen = append(seen, pod.podAddrs()...)
	}
	unseen := slices.ContainsFunc(e.Spec.Forwards, func(f v1alpha1.Forward) bool {
		return slices.ContainsFunc(f.Backends, func(b v1alpha1.Backend) bool {
			return b.Address != "" && !slices.ContainsFunc(seen, subnetOf(string(b.Address)).Contains)
		})
	})
	switch {
	case len(said) == 0 && len(all) <= 1:
		for _, g := range all {
			g.root.advise("the input has no Pod behind " + e.Name + ", so this, its only group, is taken to guard that")
		}
		return all, true
	case len(said) != 1, unseen && len(all) > 0:
		e.from.root.note("the input does not show one set of security groups for the pods behind it, so its firewall lets nothing through; add the Pods, or write that")
		return nil, false
	}
	for _, name := range said[0].parts() {
		g := name.named(all, "the firewall of "+e.Name+" lets nothing through")
		if own = append(own, g); g == nil {
			return nil, false
		}
	}
	return own, true
}

// groupLists returns a pod's annotations that name groups, or one that is missing.
func (o *object) groupLists() []*field {
	lists := slices.DeleteFunc(slices.Clone(o.root.at("metadata", "annotations").children), func(a *field) bool { return !strings.HasSuffix(strings.ToLower(a.key), groupsSuffix) })
	if len(lists) == 0 {
		return []*field{o.annotation("ovn" + groupsSuffix)}
	}
	return lists
}

func (o *object) podAddrs() []netip.Addr {
	addrs := o.status("podIP").addrs()
	for _, ip := range o.status("podIPs").items() {
		addrs = append(addrs, ip.at("ip").addrs()...)
	}
	return addrs
}

func (e *elastic) leadsTo(pod *object) bool {
	var (
		addrs     = pod.podAddrs()
		inside    []string
		selectors []v1alpha1.Pods
	)
	if e.Spec.Floating != nil {
		inside = append(inside, string(e.Spec.Floating.Target))
	}
	if x := e.Spec.Egress; x != nil {
		for _, source := range x.SourceCIDRs {
			inside = append(inside, string(source))
		}
		selectors = slices.Clone(x.Selectors)
	}
	for _, f := range e.Spec.Forwards {
		for _, b := range f.Backends {
			if inside = append(inside, string(b.Address)); b.Address == "" {
				selectors = append(selectors, b.Pods)
			}
		}
	}
	return slices.ContainsFunc(inside, func(text string) bool { return slices.ContainsFunc(addrs, subnetOf(text).Contains) }) ||
		slices.ContainsFunc(selectors, func(s v1alpha1.Pods) bool { // in any namespace that it might select
			return cmp.Or(s.Namespace, pod.home()) == pod.home() && (s.PodSelector == nil || matches(s.PodSelector, pod.labels()))
		})
}

func subnetOf(text string) netip.Prefix {
	p, _ := model.ParsePrefix(text) // the zero prefix contains nothing
	return p
}

// guard adds one direction's rules, and drops the rest as a group does.
func (e *elastic) guard(direction string, rules []*field) {
	// Between rules of one priority OVN's choice is undefined.
	allows := func(f *field) int { return map[bool]int{true: 1}[f.at("policy").word() == "allow"] }
	slices.SortStableFunc(rules, func(a, b *field) int {
		return cmp.Or(cmp.Compare(a.spec("tier").number(0, 255), b.spec("tier").number(0, 255)), byPriority(a, b), allows(a)-allows(b))
	})
	for _, f := range rules {
		if r, applies := e.rule(direction, f); applies {
			e.Spec.Firewall = append(e.Spec.Firewall, r)
		}
	}
	e.Spec.Firewall = append(e.Spec.Firewall, v1alpha1.Rule{Action: "drop", Match: v1alpha1.Match{Direction: direction}})
}

// rule leaves out an allow that it cannot express, and widens such a drop.
func (e *elastic) rule(direction string, f *field) (r v1alpha1.Rule, applies bool) {
	f.at("priority").read = true
	r.Direction, r.Action = direction, f.at("policy").required().oneOf("allow", "drop", "pass")
	if r.Action == "pass" {
		r.Action = "drop"
		f.at("policy").note("Weir has no further tier, so the rule drops")
	}
	applies = cmp.Or(f.at("ipVersion").oneOf("ipv4", "ipv6"), "ipv4") == map[bool]string{false: "ipv4", true: "ipv6"}[e.addr.Is6()]
	vague := func(f *field, what string) {
		f.note(what + map[bool]string{true: ", so the rule is left out", false: ", so the rule drops more"}[r.Action == "allow"])
		applies = applies && r.Action != "allow"
	}
	far, near := texts[v1alpha1.Subnet](f.at("remoteAddress").prefixes()), f.at("localAddress").prefixes()
	if f.at("remoteType").oneOf("address", "securityGroup") == "securityGroup" {
		far = nil
		vague(f.at("remoteSecurityGroup"), "Weir does not know a group's members")
	}
	switch {
	case direction == "egress":
		r.Sources, r.Destinations = texts[v1alpha1.Subnet](near), far
	case len(near) > 0 && e.Spec.Floating != nil:
		r.Sources, applies = far, applies && slices.ContainsFunc(near, func(p netip.Prefix) bool { return p.Contains(e.Spec.Floating.Target.Addr()) })
	case len(near) > 0:
		vague(f.at("localAddress"), "Weir's firewall comes before the choice of a backend")
		fallthrough
	default:
		r.Sources = far
	}

	protocol, first, last := f.at("protocol").oneOf("all", "icmp", "tcp", "udp"), f.at("portRangeMin"), f.at("portRangeMax")
	ports, sourcePorts := portRange(first, last), portRange(f.at("sourcePortRangeMin"), f.at("sourcePortRangeMax"))
	if protocol != "all" && protocol != "" {
		r.Protocol = new(intstr.FromString(protocol))
	}
	if protocol == "tcp" || protocol == "udp" {
		r.Ports, r.SourcePorts = ports, sourcePorts
	}
	if direction == "ingress" && e.Spec.Floating == nil && len(r.Ports) > 0 {
		r.Ports = e.outerPorts(protocol, max(first.port(), 1), cmp.Or(last.port(), first.port()), r.Action == "allow")
		applies = applies && len(r.Ports) > 0
	}
	return r, applies
}

// outerPorts returns those of the forwards that lead into a range of the pods' ports: with all their backends, or else with any.
func (e *elastic) outerPorts(protocol string, first, last int32, all bool) (ports []intstr.IntOrString) {
	for _, f := range e.Spec.Forwards {
		from, to, within := f.Port, max(f.Port, f.PortEnd), 0
		for _, b := range f.Backends {
			if b.Port == 0 {
				from, to = max(from, first), min(to, last)
			}
			if b.Port == 0 && from <= to || first <= b.Port && b.Port <= last {
				within++
			}
		}
		if f.Protocol == protocol && within > 0 && (!all || within == len(f.Backends)) {
			ports = append(ports, intstr.Parse(strings.TrimSuffix(fmt.Sprintf("%d-%d", from, to), fmt.Sprint("-", from))))
		}
	}
	return ports
}
