package translate

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/weir-lb/weir/ctrl/model"
)

const excluded = "its node has the label " + corev1.LabelNodeExcludeBalancers

// An endpoint is one pod's port.
type endpoint struct {
	addr      netip.AddrPort
	node      string
	readiness model.Readiness
	reason    string
}

// better puts the readier first.
func better(a, b model.Readiness) int {
	order := []model.Readiness{model.Ready, model.Draining, model.Leaving, model.Unready}
	return slices.Index(order, a) - slices.Index(order, b)
}

func (t *translation) backends(vip netip.Addr, port corev1.ServicePort) []model.Backend {
	var list []model.Backend
	if endpoints := t.endpoints(vip, port); t.UsesNodes {
		list = t.nodes(vip, port, endpoints)
	} else {
		list = t.pods(vip, endpoints)
	}
	if len(list) > model.MaxVIPBackends {
		t.problem("port %d has more than %d backends, and the rest are not used", port.Port, model.MaxVIPBackends)
		slices.SortStableFunc(list, func(a, b model.Backend) int { return better(a.Readiness, b.Readiness) })
		list = list[:model.MaxVIPBackends]
	}
	return list
}

// endpoints merges all slices. One that is moving between two is listed once, as the readier has it.
func (t *translation) endpoints(vip netip.Addr, port corev1.ServicePort) (list []endpoint) {
	family := map[bool]discoveryv1.AddressType{true: discoveryv1.AddressTypeIPv4, false: discoveryv1.AddressTypeIPv6}[vip.Is4()]
	for _, slice := range t.Slices {
		i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool {
			return ptr.Deref(p.Name, "") == port.Name && ptr.Deref(p.Protocol, corev1.ProtocolTCP) == port.Protocol && ptr.Deref(p.Port, 0) > 0 && *p.Port < 1<<16
		})
		if slice.AddressType == discoveryv1.AddressTypeFQDN {
			t.problem("EndpointSlices of type FQDN are not used; list addresses")
		}
		if i < 0 || slice.AddressType != family {
			continue
		}
		for _, e := range slice.Endpoints {
			if len(e.Addresses) == 0 {
				continue
			}
			addr, _ := netip.ParseAddr(e.Addresses[0]) // the others have no meaning; the zero address is refused later
			one := endpoint{addr: netip.AddrPortFrom(addr, uint16(*slice.Ports[i].Port)), node: ptr.Deref(e.NodeName, "")}
			one.readiness, one.reason = readiness(e.Conditions)
			list = append(list, one)
		}
	}
	slices.SortFunc(list, func(a, b endpoint) int {
		return cmp.Or(a.addr.Compare(b.addr), better(a.readiness, b.readiness), cmp.Compare(a.node, b.node))
	})
	return slices.CompactFunc(list, func(a, b endpoint) bool { return a.addr == b.addr })
}

func readiness(c discoveryv1.EndpointConditions) (model.Readiness, string) {
	switch terminating := ptr.Deref(c.Terminating, false); {
	case ptr.Deref(c.Ready, !terminating): // with publishNotReadyAddresses, even while it terminates
		return model.Ready, ""
	case terminating && ptr.Deref(c.Serving, true):
		return model.Draining, "the endpoint is terminating"
	case terminating:
		return model.Leaving, "the endpoint is terminating, and no longer serves"
	}
	return model.Unready, "the endpoint is not ready"
}

// permitted keeps a tenant from aiming the appliance at what only it can reach.
func (t *translation) permitted(addr, vip netip.Addr) bool {
	switch {
	case !model.Routable(addr) || addr.Is4() != vip.Is4() && !t.method.Mode().Tunnels():
		t.problem("backends that are not routable unicast addresses are not used; remove them")
	case !t.Allows(addr):
		t.problem("backends outside kubernetes.backendCIDRs are not used; remove them, or have the appliance's list widened")
	default:
		return true
	}
	return false
}

// Allows reports whether the operator lets addr be a backend.
func (c *Cluster) Allows(addr netip.Addr) bool {
	return len(c.BackendCIDRs) == 0 || slices.ContainsFunc(c.BackendCIDRs, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func (t *translation) pods(vip netip.Addr, endpoints []endpoint) (list []model.Backend) {
	endpoints = slices.DeleteFunc(endpoints, func(e endpoint) bool { return !t.permitted(e.addr.Addr(), vip) })
	// The label is on every control-plane node, so it cannot shut out the only pods that there are.
	elsewhere := slices.ContainsFunc(endpoints, func(e endpoint) bool { return e.readiness == model.Ready && !t.Nodes[e.node].Excluded })
	for _, e := range endpoints {
		if elsewhere && e.readiness == model.Ready && t.Nodes[e.node].Excluded {
			e.readiness, e.reason = model.Unready, excluded
		}
		list = append(list, model.Backend{Addr: e.addr, Weight: t.Policy.Weight(e.node), Readiness: e.readiness, Reason: e.reason})
	}
	return list
}

// nodes lists, under the policy Local, those that have endpoints, each as heavy
// as its endpoints together. Under Cluster it lists all, since each passes flows on to any endpoint.
func (t *translation) nodes(vip netip.Addr, port corev1.ServicePort, endpoints []endpoint) (list []model.Backend) {
	local := t.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
	behind := make(map[string][]endpoint)
	slices.SortStableFunc(endpoints, func(a, b endpoint) int { return better(a.readiness, b.readiness) })
	if local {
		for _, e := range endpoints {
			behind[e.node] = append(behind[e.node], e)
		}
	} else if len(endpoints) > 0 {
		for name := range t.Nodes {
			behind[name] = endpoints[:1]
		}
	}
	number := uint16(port.NodePort)
	if t.method.Mode().IsDSR() {
		number = uint16(port.Port)
	}

	// When the control plane loses touch with every node, the nodes are seldom to blame.
	anyReady := slices.ContainsFunc(slices.Collect(maps.Keys(behind)), func(name string) bool {
		node, known := t.Nodes[name]
		return known && !node.NotReady && !node.Excluded && behind[name][0].readiness.Serves()
	})
	heaviest := model.MaxWeight
	for _, name := range slices.Sorted(maps.Keys(behind)) {
		node, best := t.Nodes[name], behind[name][0]
		addr := node.addr(vip)
		if t.method.Mode().Tunnels() { // which carry either family
			addr = cmp.Or(addr, node.V4, node.V6)
		}
		if !addr.IsValid() && local {
			t.problem("endpoints whose Node is unknown, or has no address in the family of %s, are not used", vip)
		}
		if !addr.IsValid() || !t.permitted(addr, vip) {
			continue
		}
		b := model.Backend{Addr: netip.AddrPortFrom(addr, number), Readiness: best.readiness, Reason: best.reason}
		for _, e := range behind[name] {
			if e.readiness == best.readiness {
				b.Weight += t.Policy.Weight(name)
			}
		}
		if node.Excluded {
			b.Readiness, b.Reason = model.Unready, excluded
		} else if node.NotReady && anyReady {
			b.Readiness, b.Reason = model.Unready, "the node is not ready"
		}
		list, heaviest = append(list, b), max(heaviest, b.Weight)
	}
	for i := range list {
		list[i].Weight = max(list[i].Weight*model.MaxWeight/heaviest, 1)
	}
	slices.SortStableFunc(list, func(a, b model.Backend) int { return cmp.Or(a.Addr.Compare(b.Addr), better(a.Readiness, b.Readiness)) })
	return slices.CompactFunc(list, func(a, b model.Backend) bool { return a.Addr == b.Addr }) // a replaced machine's Node may linger
}
