package migrate

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// groupsSuffix ends the annotation that names the security groups of each of a pod's networks.
const groupsSuffix = ".kubernetes.io/security_groups"

// convertSecurityGroups gives each ElasticIP a firewall from the groups of the pods behind it.
func (m *Import) convertSecurityGroups() {
	all := m.take(ovnGroup, "SecurityGroup")
	for _, e := range filter(m.elasticIPs, (*elasticIP).hasRules) {
		groups, known := e.securityGroups(all)
		if known && len(groups) == 0 {
			continue
		}
		var ingress, egress []*field
		for _, g := range groups {
			g.used = true
			g.spec("tier").markRead()
			ingress = append(ingress, g.spec("ingressRules").items()...)
			egress = append(egress, g.spec("egressRules").items()...)
		}
		if len(e.Spec.Firewall) > 0 {
			e.from.root.lose("its pods have security groups as well, which are not merged with its own firewall, " +
				"so that lets nobody in; write it")
			e.Spec.Firewall = dropAll
			continue
		}
		e.addFirewall("ingress", ingress)
		if e.Spec.Floating != nil || e.Spec.Egress != nil {
			e.addFirewall("egress", egress)
		}
	}
	loseUnused(all, "guards no address of the input")
}

// securityGroups returns those of the pods behind e. If it cannot tell which they are, it says so and returns false.
func (e *elasticIP) securityGroups(all []*object) (groups []*object, known bool) {
	var lists []*field // the distinct ones
	var podAddrs []netip.Addr
	for _, pod := range filter(e.from.list("", "Pod"), e.leadsTo) {
		for _, list := range pod.groupLists() {
			if !slices.ContainsFunc(lists, func(other *field) bool { return other.peek() == list.peek() }) {
				lists = append(lists, list)
			}
		}
		podAddrs = append(podAddrs, pod.podAddrs()...)
	}
	lacksPod := slices.ContainsFunc(e.backends(), func(b v1alpha1.Backend) bool {
		return b.Address != "" && !coversAny(b.Address, podAddrs)
	})
	switch {
	case len(lists) == 0 && len(all) <= 1:
		for _, g := range all {
			g.root.advise("the input has no Pod behind " + e.Name + ", so this, its only group, is taken to guard that")
		}
		return all, true
	case len(lists) != 1, lacksPod && len(all) > 0:
		e.from.root.lose("the input does not show one set of security groups for the pods behind it, " +
			"so its firewall lets nothing through; add the Pods, or write that")
		return nil, false
	}
	for _, name := range lists[0].parts() {
		g := name.resolve(all, "the firewall of "+e.Name+" lets nothing through")
		if g == nil {
			return nil, false
		}
		groups = append(groups, g)
	}
	return groups, true
}

// groupLists returns a pod's annotations that name groups or, if it has none, one missing field.
func (o *object) groupLists() []*field {
	lists := filter(o.annotations(), func(a *field) bool { return strings.HasSuffix(strings.ToLower(a.key), groupsSuffix) })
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

func (e *elasticIP) backends() (all []v1alpha1.Backend) {
	for _, f := range e.Spec.Forwards {
		all = append(all, f.Backends...)
	}
	return all
}

// leadsTo reports whether the pod is e's target, one of its backends, or one of its egress sources.
func (e *elasticIP) leadsTo(pod *object) bool {
	addrs := pod.podAddrs()
	if e.Spec.Floating != nil && coversAny(e.Spec.Floating.Target, addrs) {
		return true
	}
	if egress := e.Spec.Egress; egress != nil {
		isSource := func(cidr v1alpha1.Subnet) bool { return coversAny(cidr, addrs) }
		if slices.ContainsFunc(egress.SourceCIDRs, isSource) || slices.ContainsFunc(egress.Selectors, pod.mayBeIn) {
			return true
		}
	}
	return slices.ContainsFunc(e.backends(), func(b v1alpha1.Backend) bool {
		if b.Address == "" {
			return pod.mayBeIn(b.Pods)
		}
		return coversAny(b.Address, addrs)
	})
}

// mayBeIn reports whether pods may select o, a Pod. It takes a namespace selector to match any namespace.
func (o *object) mayBeIn(pods v1alpha1.Pods) bool {
	if pods.Namespace != "" && pods.Namespace != o.effectiveNamespace() {
		return false
	}
	return pods.PodSelector == nil || matches(pods.PodSelector, o.labels())
}

// coversAny reports whether an address or a CIDR covers any of addrs.
func coversAny[S ~string](text S, addrs []netip.Addr) bool {
	p, _ := model.ParsePrefix(string(text)) // the zero prefix contains nothing
	return slices.ContainsFunc(addrs, p.Contains)
}
