package migrate

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// convertNATGateways gives each ElasticIP the VRRP group of its gateway, and its bandwidth limit.
func (m *Import) convertNATGateways() {
	gateways := m.take(ovnGroup, "VpcNatGateway")
	policies := m.take(ovnGroup, "QoSPolicy")
	groups := make(map[*object]int32)
	for _, o := range gateways {
		groups[o] = convertNATGateway(o)
	}
	for _, e := range m.elasticIPs {
		qos := e.from.spec("qosPolicy")
		gateway := e.from.spec("natGwDp").resolve(gateways, "the ElasticIP names no VRRP group")
		e.Spec.VRRPInstance = groups[gateway]
		if gateway != nil && qos.blank() {
			qos = gateway.spec("qosPolicy")
			qos.loseIfSet("Weir has no limit over several addresses, " +
				"so each EIP that has none of its own gets all of this one")
		}
		if !e.hasRules() {
			qos.loseIfSet("the EIP has no rule, so there is nothing to limit")
			continue
		}
		if policy := qos.resolve(policies, "its bandwidth is not limited"); policy != nil {
			e.Spec.Bandwidth = e.bandwidth(policy)
		}
	}
	loseUnused(policies, "limits no EIP of the input")
}

// convertNATGateway returns the id of the gateway's VRRP group, or zero.
func convertNATGateway(o *object) (group int32) {
	if addrs := o.spec("lanIp").addrs(); len(addrs) > 0 {
		group = o.addGatewayGroup(addrs, o.spec("selector").labelList())
	} else {
		o.root.lose("has no lanIp to become a VRRP address; " +
			"make a KeepalivedInstance for the gateway, and name its id in the ElasticIPs")
	}
	speaker := o.spec("bgpSpeaker")
	if !speaker.at("enabled").boolean() {
		speaker.markRead()
		return group
	}
	s := session{
		localASN:        speaker.at("asn"),
		peerASN:         speaker.at("remoteAsn"),
		gracefulRestart: speaker.at("enableGracefulRestart").boolean(),
	}
	addNeighbours(speaker.at("neighbors"), s.spec(speaker))
	return group
}

func (m *Import) convertEgressGateways() {
	for _, o := range m.take(ovnGroup, "VpcEgressGateway") {
		sources := egressSources(o.spec("policies"))
		var selectors []v1alpha1.Pods
		for _, s := range o.spec("selectors").items() {
			selectors = append(selectors, s.pods())
		}
		o.spec("bgpConf").resolve(m.take(ovnGroup, "BgpConf"), "no peer is made for it")
		var group int32
		if addrs := firstReplica(o.specOrStatus("internalIPs")); len(addrs) > 0 {
			group = o.addGatewayGroup(addrs, map[string]string{})
		}
		for _, e := range o.addElasticIPs(firstReplica(o.specOrStatus("externalIPs"))) {
			e.Spec.Pool = o.spec("externalIPPool").word()
			if len(selectors) > 0 {
				e.Spec.Egress = &v1alpha1.Egress{Selectors: selectors}
			}
			e.addEgressSources(sources)
			if e.hasRules() {
				e.Spec.VRRPInstance = group
				e.Spec.Bandwidth = gatewayBandwidth(o.spec("bandwidth"))
				e.Spec.FlowLog = conntrackLog(o.spec("observability", "conntrack", "log"))
			}
		}
	}
}

// firstReplica returns the addresses of a gateway's first replica. Each had its own, where now one VRRP group moves.
func firstReplica(list *field) []netip.Addr {
	replicas := list.items()
	if len(replicas) == 0 {
		return nil
	}
	for _, other := range replicas[1:] {
		other.lose("Weir's gateway has one address, which moves between appliances")
	}
	return replicas[0].addrs()
}

func egressSources(policies *field) (sources []netip.Prefix) {
	for _, p := range policies.items() {
		if p.at("snat").boolean() {
			sources = slices.Concat(sources, p.at("ipBlocks").prefixes(), p.at("subnets").subnetPrefixes())
		} else {
			p.lose("is routed without source NAT, which Weir leaves to the network")
		}
	}
	return sources
}

func (f *field) pods() v1alpha1.Pods {
	pods := v1alpha1.Pods{
		NamespaceSelector: f.at("namespaceSelector").optionalSelector(),
		PodSelector:       f.at("podSelector").optionalSelector(),
	}
	if pods.NamespaceSelector == nil {
		pods.Namespace = f.effectiveNamespace()
		f.advise("has no namespaceSelector, so it selects only in the gateway's namespace")
	}
	return pods
}
