package migrate

import (
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func (m *Import) natGateways() {
	gateways, policies := m.all(ovnGroup, "VpcNatGateway"), m.all(ovnGroup, "QoSPolicy")
	groups := make(map[*object]int32)
	for _, o := range gateways {
		if addrs := o.spec("lanIp").addrs(); len(addrs) > 0 {
			groups[o] = o.addGateway(addrs, o.spec("selector").labelList())
		} else {
			o.root.note("has no lanIp to become a VRRP address; make a KeepalivedInstance for the gateway, and name its id in the ElasticIPs")
		}
		if f := o.spec("bgpSpeaker"); f.at("enabled").flag() {
			addNeighbours(f.at("neighbors"), session(f, f.at("asn"), f.at("remoteAsn"), false, f.at("enableGracefulRestart").flag()))
		} else {
			f.read = true
		}
	}
	for _, e := range m.elastics {
		name := e.from.spec("qosPolicy")
		if gateway := e.from.spec("natGwDp").named(gateways, "the ElasticIP names no VRRP group"); gateway != nil {
			if e.Spec.VRRPInstance = groups[gateway]; name.blank() {
				name = gateway.spec("qosPolicy")
				name.lose("Weir has no limit over several addresses, so each EIP that has none of its own gets all of this one")
			}
		}
		if !e.hasRules() {
			name.lose("the EIP has no rule, so there is nothing to limit")
		} else if policy := name.named(policies, "its bandwidth is not limited"); policy != nil {
			e.Spec.Bandwidth = e.bandwidth(policy)
		}
	}
	loseUnused(policies, "limits no EIP of the input")
}

func (m *Import) egressGateways() {
	for _, o := range m.all(ovnGroup, "VpcEgressGateway") {
		// Each replica had addresses of its own, where now one group moves.
		first := func(key string) []netip.Addr {
			list := o.known(key, key).items()
			if len(list) == 0 {
				return nil
			}
			for _, spare := range list[1:] {
				spare.note("Weir's gateway has one address, which moves between appliances")
			}
			return list[0].addrs()
		}
		var (
			sources   []netip.Prefix
			selectors []v1alpha1.Pods
		)
		for _, p := range o.spec("policies").items() {
			if p.at("snat").flag() {
				sources = slices.Concat(sources, p.at("ipBlocks").prefixes(), p.at("subnets").subnets())
			} else {
				p.note("is routed without source NAT, which Weir leaves to the network")
			}
		}
		for _, s := range o.spec("selectors").items() {
			selectors = append(selectors, podsOf(s))
		}
		o.spec("bgpConf").named(m.all(ovnGroup, "BgpConf"), "no peer is made for it")
		var group int32
		if addrs := first("internalIPs"); len(addrs) > 0 {
			group = o.addGateway(addrs, map[string]string{})
		}
		for _, e := range o.addElastics(first("externalIPs")) {
			if e.Spec.Pool = o.spec("externalIPPool").word(); len(selectors) > 0 {
				e.Spec.Egress = &v1alpha1.Egress{Selectors: selectors}
			}
			if e.letOut(sources); e.hasRules() {
				e.Spec.VRRPInstance, e.Spec.Bandwidth, e.Spec.FlowLog = group, rates(o.spec("bandwidth")), flowLog(o.spec("observability", "conntrack", "log"))
			}
		}
	}
}

func podsOf(f *field) (pods v1alpha1.Pods) {
	optional := func(f *field) *metav1.LabelSelector {
		if !f.exists() {
			return nil
		}
		return f.selector()
	}
	if pods.NamespaceSelector, pods.PodSelector = optional(f.at("namespaceSelector")), optional(f.at("podSelector")); pods.NamespaceSelector == nil {
		pods.Namespace = f.home()
		f.advise("has no namespaceSelector, so it selects only in the gateway's namespace")
	}
	return pods
}
