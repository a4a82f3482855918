package migrate

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// add gives a port's backends to the forward that already has it, if they are shared.
func (e *elastic) add(from *field, f v1alpha1.Forward, shared bool) {
	f.Protocol, f.Mode = cmp.Or(from.at("protocol").word(), "tcp"), "nat" // backends saw their clients
	f.SessionAffinity = from.spec("sessionAffinity").oneOf("none", "clientIP")
	if seconds := from.spec("sessionAffinityTimeoutSeconds").number(1, 86400); seconds != 0 && f.SessionAffinity == "clientIP" {
		f.SessionAffinityTimeout = v1alpha1.Duration(fmt.Sprint(seconds, "s"))
	}
	switch i := slices.IndexFunc(e.Spec.Forwards, func(other v1alpha1.Forward) bool { return other.Port == f.Port && other.Protocol == f.Protocol }); {
	case f.Protocol != "tcp" && f.Protocol != "udp":
		from.note("Weir forwards only TCP and UDP, so it is left out")
	case len(f.Backends) == 0:
		from.note("has no backend, so it is left out")
	case i < 0:
		e.Spec.Forwards = append(e.Spec.Forwards, f)
	case shared:
		e.Spec.Forwards[i].Backends = append(e.Spec.Forwards[i].Backends, f.Backends...)
	default:
		from.note("an earlier rule has this port of the address, so it is left out")
	}
}

// forwardTo reads a DNAT rule.
func (e *elastic) forwardTo(o *object, to netip.Addr) {
	outer, inner := parse(o.spec("externalPort").required(), model.ParsePortRange), parse(o.spec("internalPort").required(), model.ParsePortRange)
	f := v1alpha1.Forward{Port: int32(outer.First), Backends: []v1alpha1.Backend{{Address: v1alpha1.Address(to.String()), Port: int32(inner.First)}}}
	if outer.Last != outer.First {
		f.PortEnd = int32(outer.Last)
	}
	switch {
	case inner.Last == inner.First:
	case inner == outer:
		f.Backends[0].Port = 0
	default:
		o.spec().note("Weir cannot shift a range of ports, so it is left out")
		return
	}
	shared := o.spec("type").oneOf("exclusive", "share") == "share"
	if !shared || f.PortEnd != 0 {
		f.HealthCheck = &v1alpha1.HealthCheck{Type: "none"}
	}
	e.add(o.spec(), f, shared)
}

// balance reads a SwitchLBRule or a RouterLBRule.
func (e *elastic) balance(o *object) {
	var backends []v1alpha1.Backend
	for _, addr := range o.spec("endpoints").addrs() {
		if e.fits(addr) {
			backends = append(backends, v1alpha1.Backend{Address: v1alpha1.Address(addr.String())})
		}
	}
	namespace := cmp.Or(o.spec("namespace").word(), metav1.NamespaceDefault)
	if labels := o.spec("selector").labelList(); len(labels) > 0 {
		backends = append(backends, v1alpha1.Backend{Pods: v1alpha1.Pods{Namespace: namespace, PodSelector: &metav1.LabelSelector{MatchLabels: labels}}})
	}
	for _, p := range o.spec("ports").required().items() {
		f := v1alpha1.Forward{Port: p.at("port").required().port(), Backends: slices.Clone(backends)}
		for i := range f.Backends {
			f.Backends[i].Port = p.at("targetPort").port()
		}
		p.at("name").read = true // which does nothing
		e.add(p, f, false)
	}
}

// switchRules keeps their addresses to the VPC, as they were.
func (m *Import) switchRules() {
	for _, o := range m.all(ovnGroup, "SwitchLBRule") {
		for _, e := range o.addElastics(o.spec("vip").required().addrs()) {
			e.balance(o)
			for i := range e.Spec.Forwards {
				e.Spec.Forwards[i].Mode = "" // its clients were its backends' neighbours
			}
			if sources, doubt := m.vpcAround(e.addr); doubt == "" {
				e.Spec.Firewall = []v1alpha1.Rule{{Action: "allow", Match: v1alpha1.Match{Sources: texts[v1alpha1.Subnet](sources)}}}
			} else {
				e.Spec.Firewall = shut
				o.spec("vip").note("was reached only from its VPC, and " + doubt)
			}
		}
	}
}

// vpcAround returns the subnets of the VPC that has addr, or why those do not tell its clients from others.
func (m *Import) vpcAround(addr netip.Addr) (own []netip.Prefix, doubt string) {
	vpcs := make(map[string][]netip.Prefix)
	for _, s := range m.context(ovnGroup, "Subnet") {
		name := cmp.Or(s.spec("vpc").word(), "ovn-cluster")
		vpcs[name] = append(vpcs[name], s.spec("cidrBlock").prefixes()...)
	}
	var others []netip.Prefix
	for _, subnets := range vpcs {
		if own == nil && slices.ContainsFunc(subnets, func(p netip.Prefix) bool { return p.Contains(addr) }) {
			own = subnets
		} else {
			others = append(others, subnets...)
		}
	}
	if own == nil {
		return nil, "no Subnet of the input has it, so the firewall lets nobody in; add the Subnets, or allow the sources"
	} else if slices.ContainsFunc(own, func(p netip.Prefix) bool { return slices.ContainsFunc(others, p.Overlaps) }) {
		return nil, "another VPC has some of the same addresses, so the firewall lets nobody in; allow the sources"
	}
	return own, ""
}
