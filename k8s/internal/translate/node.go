package translate

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/weir-lb/weir/ctrl/model"
)

// A Node is what matters of a Kubernetes Node. A cordon does not, since its pods go on serving.
type Node struct {
	V4, V6   netip.Addr
	PodCIDRs [2]netip.Prefix
	Excluded bool
	NotReady bool
}

// ReadNode prefers internal addresses to external ones.
func ReadNode(object *corev1.Node) (n Node) {
	n.V4 = cmp.Or(firstAddr(object, corev1.NodeInternalIP, netip.Addr.Is4),
		firstAddr(object, corev1.NodeExternalIP, netip.Addr.Is4))
	n.V6 = cmp.Or(firstAddr(object, corev1.NodeInternalIP, netip.Addr.Is6),
		firstAddr(object, corev1.NodeExternalIP, netip.Addr.Is6))
	for i := range min(len(object.Spec.PodCIDRs), len(n.PodCIDRs)) {
		prefix, _ := netip.ParsePrefix(object.Spec.PodCIDRs[i]) // the zero prefix makes no route
		n.PodCIDRs[i] = prefix.Masked()
	}
	_, n.Excluded = object.Labels[corev1.LabelNodeExcludeBalancers]
	n.NotReady = slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	})
	return n
}

func firstAddr(object *corev1.Node, kind corev1.NodeAddressType, inFamily func(netip.Addr) bool) netip.Addr {
	for _, a := range object.Status.Addresses {
		addr, _ := netip.ParseAddr(a.Address) // the zero address is not routable
		if a.Type == kind && model.Routable(addr) && inFamily(addr) {
			return addr
		}
	}
	return netip.Addr{}
}

// addr returns the node's address in the family of like.
func (n Node) addr(like netip.Addr) netip.Addr {
	if like.Is4() {
		return n.V4
	}
	return n.V6
}

// Routes leads each node's pod CIDRs through that node, as far as backends may lie in them.
func (c *Cluster) Routes() []model.Route {
	byPrefix := make(map[netip.Prefix]model.Route)
	for _, name := range slices.Sorted(maps.Keys(c.Nodes)) {
		for _, prefix := range c.Nodes[name].PodCIDRs {
			r := model.Route{Prefix: prefix, Via: c.Nodes[name].addr(prefix.Addr())}
			allowed := len(c.BackendCIDRs) == 0 || slices.ContainsFunc(c.BackendCIDRs, prefix.Overlaps)
			if r.Valid() && allowed {
				byPrefix[prefix] = r
			}
		}
	}
	return slices.SortedFunc(maps.Values(byPrefix), func(a, b model.Route) int { return a.Prefix.Compare(b.Prefix) })
}
