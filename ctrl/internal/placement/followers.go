package placement

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// A VIP's address can follow a group that does not list it, in two ways. It names the group, or it is
// from the file and lies on the group's link, where two appliances would otherwise both answer for it.

// choices returns the addresses that name a group, or model.NoVRRPGroup.
func choices(vips *catalog.Catalog) map[netip.Addr]int {
	chosen := make(map[netip.Addr]int)
	for _, v := range vips.All() {
		if v.VRRPGroup != 0 {
			chosen[v.Addr.Addr()] = v.VRRPGroup
		}
	}
	return chosen
}

// withChoices gives each address to the first group with the id that it names, and in its family if there are two.
func withChoices(specs []model.VRRPGroup, choices map[netip.Addr]int) []model.VRRPGroup {
	groups := slices.Clone(specs)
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

// adoptFileAddrs gives the file's other addresses to the file's group on their link.
func (l *Layout) adoptFileAddrs(in Input) {
	ofFile := slices.DeleteFunc(slices.Clone(l.Groups), func(g *Group) bool {
		return g.Origin != "" || len(g.Addrs) == 0
	})
	if len(ofFile) == 0 {
		return
	}
	// All appliances must choose alike, however their files are ordered.
	slices.SortStableFunc(ofFile, func(a, b *Group) int { return cmp.Compare(a.ID, b.ID) })

	adopted := make(map[*Group][]netip.Addr)
	for _, addr := range fileAddrs(in.VIPs) {
		inGroup := slices.ContainsFunc(l.Groups, func(g *Group) bool { return g.Known.Contains(addr) })
		machines := slices.Contains(in.Host.Addrs, addr) && !in.Bound[addr]
		if inGroup || machines || l.choices[addr] != 0 {
			continue
		}
		for _, link := range in.Host.Links {
			candidates := groupsBeside(addr, link, ofFile)
			if len(candidates) == 0 {
				continue
			}
			g := candidates[0]
			g.Homes[addr] = link.Ifindex
			adopted[g] = append(adopted[g], addr)
			if len(candidates) > 1 {
				g.Guessed = append(g.Guessed, addr)
			}
			break
		}
	}
	for g, addrs := range adopted {
		more := setOf(nil, addrs)
		g.vips = union(g.vips, more)
		g.Known = union(g.Known, more)
	}
}

// fileAddrs lists the addresses of the file's VIPs, in order.
func fileAddrs(vips *catalog.Catalog) (addrs []netip.Addr) {
	for _, v := range vips.All() {
		if v.Origin == "" {
			addrs = append(addrs, v.Addr.Addr())
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return slices.Compact(addrs)
}

// groupsBeside returns the groups of a link that have an address in addr's subnet. If none has, and
// the link has that subnet, it returns all of the link's.
func groupsBeside(addr netip.Addr, link nexthop.Link, groups []*Group) []*Group {
	var onLink, inSubnet []*Group
	for _, g := range groups {
		here := g.Key.Ifindex == link.Ifindex
		beside := false
		for _, a := range g.Addrs {
			if g.Homes[a.Prefix.Addr()] == link.Ifindex {
				here = true
				beside = beside || a.Prefix.Contains(addr) || link.InOneSubnet(addr, a.Prefix.Addr())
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
