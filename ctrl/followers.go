package ctrl

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// A VIP's address can follow a group that does not list it, in two ways. It names the group, or it is
// from the file and lies on the group's link, where two appliances would otherwise both answer for it.

// concernsGroups reports whether the groups may be placed differently with v than without.
func (r *roles) concernsGroups(v model.VIP) bool {
	return v.Origin == "" || v.VRRPGroup != 0 || r.named[v.Addr.Addr()] != nil
}

// choices returns the addresses that name a group, or model.NoVRRPGroup.
func (c *Controller) choices() map[netip.Addr]int {
	choices := make(map[netip.Addr]int)
	for _, v := range c.vips {
		if v.VRRPGroup != 0 {
			choices[v.Addr.Addr()] = v.VRRPGroup
		}
	}
	return choices
}

// withChoices gives each address to the first group with the id that it names, and in its family if there are two.
func withChoices(wanted []model.VRRPGroup, choices map[netip.Addr]int) []model.VRRPGroup {
	groups := slices.Clone(wanted)
	for i := range groups {
		groups[i].Ranges = slices.Clip(groups[i].Ranges)
	}
	for _, addr := range slices.SortedFunc(maps.Keys(choices), netip.Addr.Compare) {
		named := func(g model.VRRPGroup) bool { return g.ID == choices[addr] && len(g.Addrs) > 0 }
		i := slices.IndexFunc(groups, func(g model.VRRPGroup) bool { return named(g) && g.AdvertisesIn(addr.Is6()) })
		if i < 0 {
			i = slices.IndexFunc(groups, named)
		}
		if i >= 0 {
			groups[i].Ranges = append(groups[i].Ranges, model.Range{First: addr, Last: addr})
		}
	}
	return groups
}

// adoptNeighbours gives the file's other addresses to the file's group on their link.
func (c *Controller) adoptNeighbours(groups []*group, choices map[netip.Addr]int) {
	ofFile := slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return g.Origin != "" || len(g.Addrs) == 0 })
	if len(ofFile) == 0 {
		return
	}
	slices.SortStableFunc(ofFile, func(a, b *group) int { return cmp.Compare(a.ID, b.ID) }) // so that all peers choose alike

	adopted := make(map[*group][]netip.Addr)
	for _, addr := range c.fileAddrs() {
		taken := slices.ContainsFunc(groups, func(g *group) bool { return g.known.Contains(addr) })
		if taken || choices[addr] != 0 || slices.Contains(c.host.Addrs, addr) && !c.roles.bound[addr] {
			continue
		}
		for _, link := range c.host.Links {
			rivals := groupsBeside(addr, link, ofFile)
			if len(rivals) == 0 {
				continue
			}
			g := rivals[0]
			g.homes[addr] = link.Ifindex
			adopted[g] = append(adopted[g], addr)
			if len(rivals) > 1 {
				g.guessed = append(g.guessed, addr)
			}
			break
		}
	}
	for g, addrs := range adopted {
		more := setOf(nil, addrs)
		g.vips, g.known = union(g.vips, more), union(g.known, more)
	}
}

// fileAddrs lists the addresses of the file's VIPs, in order.
func (c *Controller) fileAddrs() (addrs []netip.Addr) {
	for _, v := range c.vips {
		if v.Origin == "" {
			addrs = append(addrs, v.Addr.Addr())
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return slices.Compact(addrs)
}

// groupsBeside returns the groups of a link that have an address in addr's subnet. If none has, and
// the link has that subnet, it returns all of the link's.
func groupsBeside(addr netip.Addr, link nexthop.Link, groups []*group) []*group {
	var onLink, inSubnet []*group
	for _, g := range groups {
		here, beside := g.key.Ifindex == link.Ifindex, false
		for _, a := range g.Addrs {
			if g.homes[a.Prefix.Addr()] == link.Ifindex {
				here = true
				beside = beside || a.Prefix.Contains(addr) || shareSubnet(link, addr, a.Prefix.Addr())
			}
		}
		if beside {
			inSubnet = append(inSubnet, g)
		}
		if here && link.Has(addr) {
			onLink = append(onLink, g)
		}
	}
	if len(inSubnet) > 0 {
		return inSubnet
	}
	return onLink
}

func shareSubnet(link nexthop.Link, a, b netip.Addr) bool {
	return slices.ContainsFunc(link.Subnets(), func(p netip.Prefix) bool { return p.Contains(a) && p.Contains(b) })
}
