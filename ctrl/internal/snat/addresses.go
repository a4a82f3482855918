// Package snat finds what source NAT needs: the addresses that move with a VRRP group, and ports on the
// machine's own addresses. It does not know whether a backend is healthy, or who is master.
package snat

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/internal/placement"
	"github.com/weir-lb/weir/ctrl/model"
)

// Addresses chooses among the addresses of VRRP groups. Replies go to the address that a flow came from, so a
// flow outlasts its appliance only if that address moves with a group. It is one of the group's snatAddresses
// or, failing those, one that the group has anyway.
type Addresses struct {
	Layout *placement.Layout
	VIPs   *catalog.Catalog
	Host   nexthop.Host
	Node   model.Node
	// These say whether each is on.
	FlowSync, BGP bool
}

// For returns the source addresses that g has for a VIP's backend, if any.
func (a *Addresses) For(g *placement.Group, vip, backend netip.Addr, path nexthop.Path) []netip.Addr {
	link := a.Host.Link(path.Ifindex)
	var all, near []netip.Addr
	for _, addr := range g.SNATFor(vip) {
		if addr.Is4() != backend.Is4() {
			continue
		}
		all = append(all, addr)
		if link.Has(addr) {
			near = append(near, addr)
		}
	}
	switch {
	case len(near) > 0 || len(g.Addrs) == 0: // nobody has promised that other networks have a route to a pool's
		return near
	case len(all) > 0:
		return all
	case !a.FlowSync || hasFamily(a.Node.SNAT, backend):
		return nil
	}
	return a.floating(g, vip, backend, link, path)
}

// Lacks reports whether flows to a backend would come from an address that does not move with g.
func (a *Addresses) Lacks(g *placement.Group, vip, backend netip.Addr, pathTo func(netip.Addr) nexthop.Path) bool {
	if hasFamily(g.SNATFor(vip), backend) { // first, since this runs for all backends whenever an address is added
		return false
	}
	path := pathTo(backend)
	return path.Ifindex != 0 && len(a.For(g, vip, backend, path)) == 0
}

// Bound reports whether a result of For is one of the addresses that a group's master gives to the kernel.
func (a *Addresses) Bound(sources []netip.Addr) bool {
	return len(sources) == 1 && a.Layout.Floating[sources[0]] && !a.VIPs.Has(sources[0])
}

// floating returns an address of g that the backend reaches as surely as the machine's own: one in the same subnet.
// Those of VIPs come first. They have more ports, and no kernel resets their flows when Weir has crashed.
func (a *Addresses) floating(
	g *placement.Group, vip, backend netip.Addr, link nexthop.Link, path nexthop.Path,
) []netip.Addr {
	candidates := []netip.Addr{vip}
	for _, virtual := range g.Addrs {
		candidates = append(candidates, virtual.Prefix.Addr())
	}
	routed := path.Gateway.IsValid()
	ecmp := routed && a.BGP // all appliances announce a VIP, so a router would spread the replies over them

	var bound []netip.Addr
	for _, addr := range candidates {
		beside := link.InOneSubnet(addr, path.Source) || !routed && link.InOneSubnet(addr, backend)
		if !beside || !a.Layout.Floating[addr] || link.Owns(addr) {
			continue
		}
		isVIP := a.VIPs.Has(addr)
		if isVIP && !ecmp {
			return []netip.Addr{addr}
		}
		if !isVIP && g.Homes[addr] == link.Ifindex && bound == nil {
			bound = []netip.Addr{addr}
		}
	}
	return bound
}

func hasFamily(addrs []netip.Addr, other netip.Addr) bool {
	return slices.ContainsFunc(addrs, func(a netip.Addr) bool { return a.Is4() == other.Is4() })
}
