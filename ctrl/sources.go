package ctrl

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// Replies go to the address that a flow came from, so a flow outlasts its appliance only if that address moves with
// a group. It is one of the group's snatAddresses or, failing those, one that the group has anyway.

// A VIP's address is no source if its VIPs take more than this many of the ports that source NAT uses.
const (
	firstSourcePort = 1024
	maxServedPorts  = 1 << 15
)

// mastered returns a VIP's group, if this appliance is its master. A backup uses its own sources, since the replies
// to the group's go to the master.
func (c *Controller) mastered(vip model.VIP) *group {
	g := c.roles.groupOf(vip.Addr.Addr())
	if g == nil || c.roles.term(g) == 0 {
		return nil
	}
	return g
}

// groupSources returns the source addresses that g has for a VIP's backend, if any.
func (c *Controller) groupSources(g *group, vip, backend netip.Addr, path nexthop.Path) []netip.Addr {
	if g == nil {
		return nil
	}
	var link nexthop.Link
	if i := slices.IndexFunc(c.host.Links, func(l nexthop.Link) bool { return l.Ifindex == path.Ifindex }); i >= 0 {
		link = c.host.Links[i]
	}

	var all, near []netip.Addr
	for _, addr := range g.snatFor(vip) {
		if addr.Is4() != backend.Is4() {
			continue
		}
		all = append(all, addr)
		if link.Has(addr) {
			near = append(near, addr)
		}
	}
	switch {
	case len(near) > 0 || len(g.Addrs) == 0: // nobody has promised that other networks have a route to those of a pool
		return near
	case len(all) > 0:
		return all
	case c.flowSync.Port == 0 || slices.ContainsFunc(c.node.SNAT, like(backend)):
		return nil
	}
	return c.floatingSource(g, vip, backend, link, path)
}

// floatingSource returns an address of g to which the backend has a way as surely as to the machine's own: one in the
// same subnet. Those of VIPs come first. They have more ports, and no kernel resets their flows when Weir has crashed.
func (c *Controller) floatingSource(g *group, vip, backend netip.Addr, link nexthop.Link, path nexthop.Path) []netip.Addr {
	candidates := []netip.Addr{vip}
	for _, a := range g.Addrs {
		candidates = append(candidates, a.Prefix.Addr())
	}
	// All appliances announce a VIP, so a router would spread the replies over them.
	spread := path.Gateway.IsValid() && c.routing.config.ASN != 0

	var bound []netip.Addr
	for _, addr := range candidates {
		beside := shareSubnet(link, addr, path.Source) || !path.Gateway.IsValid() && shareSubnet(link, addr, backend)
		switch {
		case !beside || !c.roles.floating[addr] || link.Owns(addr):
		case c.addrs[addr] != nil && !spread:
			return []netip.Addr{addr}
		case c.addrs[addr] == nil && g.homes[addr] == link.Ifindex && bound == nil:
			bound = []netip.Addr{addr}
		}
	}
	return bound
}

// bindsSource reports whether a group's sources are one of the addresses that its master gives to the kernel.
func (c *Controller) bindsSource(sources []netip.Addr) bool {
	return len(sources) == 1 && c.roles.floating[sources[0]] && c.addrs[sources[0]] == nil
}

// floatingAddrs returns the addresses that move with groups which have some of their own. Those that are
// true may be the source of new flows. The others may have been.
func (c *Controller) floatingAddrs(groups []*group) map[netip.Addr]bool {
	floating := make(map[netip.Addr]bool)
	groups = slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return g.Priority == 0 || len(g.Addrs) == 0 })
	if len(groups) == 0 {
		return floating
	}
	for _, g := range groups {
		for _, a := range g.Addrs {
			if addr := a.Prefix.Addr(); model.Routable(addr) {
				floating[addr] = c.addrs[addr].maySend()
			}
		}
	}
	for _, addr := range c.fileAddrs() {
		if slices.ContainsFunc(groups, func(g *group) bool { return g.vips.Contains(addr) }) {
			floating[addr] = c.addrs[addr].maySend()
		}
	}
	return floating
}

// maySend reports whether flows may come from an address, which is nil if it has no VIP. Backends drop packets from an
// address that they hold themselves: under DSR they do, and kube-proxy may give every node a Service's.
func (a *address) maySend() bool {
	if a == nil {
		return true
	}
	served := make(map[model.Protocol]int)
	for key, v := range a.vips {
		if v.Origin != "" || v.Mode.IsDSR() || v.IsElastic() {
			return false
		}
		first, last := int(key.Addr.Port()), int(max(key.Addr.Port(), key.LastPort))
		served[key.Protocol] += max(last+1-max(first, firstSourcePort), 0)
	}
	return served[model.TCP] <= maxServedPorts && served[model.UDP] <= maxServedPorts
}

// reconsiderSources follows a change of a setting on which floatingSource depends.
func (c *Controller) reconsiderSources() {
	c.addrsDirty = true // for the warnings
	c.dirtyAll()
}
