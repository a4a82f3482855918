package placement

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/model"
)

// A VIP's address is no source if its VIPs take more than maxServedPorts of the ports that source NAT uses.
const (
	firstSourcePort = 1024
	maxServedPorts  = 1 << 15
)

// floatingAddrs returns a Layout's Floating.
func floatingAddrs(groups []*Group, vips *catalog.Catalog) map[netip.Addr]bool {
	floating := make(map[netip.Addr]bool)
	groups = slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool {
		return g.Priority == 0 || len(g.Addrs) == 0
	})
	if len(groups) == 0 {
		return floating
	}
	for _, g := range groups {
		for _, a := range g.Addrs {
			if addr := a.Prefix.Addr(); model.Routable(addr) {
				floating[addr] = maySend(vips.Address(addr))
			}
		}
	}
	for _, addr := range fileAddrs(vips) {
		if slices.ContainsFunc(groups, func(g *Group) bool { return g.vips.Contains(addr) }) {
			floating[addr] = maySend(vips.Address(addr))
		}
	}
	return floating
}

// maySend reports whether flows may come from an address, which is nil if it has no VIP. Backends drop packets
// from an address that they hold themselves: under DSR they do, and kube-proxy may give every node a Service's.
func maySend(a *catalog.Address) bool {
	if a == nil {
		return true
	}
	served := make(map[model.Protocol]int)
	for key, v := range a.VIPs {
		if v.Origin != "" || v.Mode.IsDSR() || v.IsElastic() {
			return false
		}
		first := max(int(key.Addr.Port()), firstSourcePort)
		last := int(max(key.Addr.Port(), key.LastPort))
		served[key.Protocol] += max(last+1-first, 0)
	}
	return served[model.TCP] <= maxServedPorts && served[model.UDP] <= maxServedPorts
}
