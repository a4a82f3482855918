package migrate

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-lb/weir/appliance/internal/manifest"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// groupsSuffix ends the annotation that names the security groups of each of a pod's networks.
const groupsSuffix = ".kubernetes.io/security_groups"

// convertSecurityGroups gives each ElasticIP a firewall from the groups of the pods behind it.
func (m *Import) convertSecurityGroups() {
	all := m.Take(ovnGroup, "SecurityGroup")
	for _, e := range filter(m.elasticIPs, (*elasticIP).hasRules) {
		groups, known := e.securityGroups(all)
		if known && len(groups) == 0 {
			continue
		}
		var ingress, egress []*manifest.Field
		for _, g := range groups {
			g.Used = true
			g.Spec("tier").MarkRead()
			ingress = append(ingress, g.Spec("ingressRules").Items()...)
			egress = append(egress, g.Spec("egressRules").Items()...)
		}
		if len(e.Spec.Firewall) > 0 {
			e.from.Root.Lose("its pods have security groups as well, which are not merged with its own firewall, " +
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
func (e *elasticIP) securityGroups(all []*manifest.Object) (groups []*manifest.Object, known bool) {
	var lists []*manifest.Field // the distinct ones
	var podAddrs []netip.Addr
	for _, pod := range filter(e.from.List("", "Pod"), e.leadsTo) {
		for _, list := range groupLists(pod) {
			if !slices.ContainsFunc(lists, func(other *manifest.Field) bool { return other.Peek() == list.Peek() }) {
				lists = append(lists, list)
			}
		}
		podAddrs = append(podAddrs, addrsOfPod(pod)...)
	}
	lacksPod := slices.ContainsFunc(e.backends(), func(b v1alpha1.Backend) bool {
		return b.Address != "" && !coversAny(b.Address, podAddrs)
	})
	switch {
	case len(lists) == 0 && len(all) <= 1:
		for _, g := range all {
			g.Root.Advise("the input has no Pod behind " + e.Name + ", so this, its only group, is taken to guard that")
		}
		return all, true
	case len(lists) != 1, lacksPod && len(all) > 0:
		e.from.Root.Lose("the input does not show one set of security groups for the pods behind it, " +
			"so its firewall lets nothing through; add the Pods, or write that")
		return nil, false
	}
	for _, name := range lists[0].Parts() {
		g := name.Resolve(all, "the firewall of "+e.Name+" lets nothing through")
		if g == nil {
			return nil, false
		}
		groups = append(groups, g)
	}
	return groups, true
}

// groupLists returns a pod's annotations that name groups or, if it has none, one missing field.
func groupLists(o *manifest.Object) []*manifest.Field {
	lists := filter(o.Annotations(), func(a *manifest.Field) bool {
		return strings.HasSuffix(strings.ToLower(a.Key), groupsSuffix)
	})
	if len(lists) == 0 {
		return []*manifest.Field{o.Annotation("ovn" + groupsSuffix)}
	}
	return lists
}

func addrsOfPod(o *manifest.Object) []netip.Addr {
	addrs := o.Status("podIP").Addrs()
	for _, ip := range o.Status("podIPs").Items() {
		addrs = append(addrs, ip.At("ip").Addrs()...)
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
func (e *elasticIP) leadsTo(pod *manifest.Object) bool {
	addrs := addrsOfPod(pod)
	if e.Spec.Floating != nil && coversAny(e.Spec.Floating.Target, addrs) {
		return true
	}
	if egress := e.Spec.Egress; egress != nil {
		selects := func(pods v1alpha1.Pods) bool { return maySelect(pod, pods) }
		isSource := func(cidr v1alpha1.Subnet) bool { return coversAny(cidr, addrs) }
		if slices.ContainsFunc(egress.SourceCIDRs, isSource) || slices.ContainsFunc(egress.Selectors, selects) {
			return true
		}
	}
	return slices.ContainsFunc(e.backends(), func(b v1alpha1.Backend) bool {
		if b.Address == "" {
			return maySelect(pod, b.Pods)
		}
		return coversAny(b.Address, addrs)
	})
}

// maySelect reports whether pods may select o, a Pod. It takes a namespace selector to match any namespace.
func maySelect(o *manifest.Object, pods v1alpha1.Pods) bool {
	if pods.Namespace != "" && pods.Namespace != o.EffectiveNamespace() {
		return false
	}
	return pods.PodSelector == nil || matches(pods.PodSelector, o.Labels())
}

// coversAny reports whether an address or a CIDR covers any of addrs.
func coversAny[S ~string](text S, addrs []netip.Addr) bool {
	p, _ := model.ParsePrefix(string(text)) // the zero prefix contains nothing
	return slices.ContainsFunc(addrs, p.Contains)
}
