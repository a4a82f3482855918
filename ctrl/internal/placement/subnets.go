package placement

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// A link may carry a second subnet, in which this machine has no address. Nothing tells which link, or whether
// a router has a static route instead. So a pool's address that is in no link's subnet is answered for on all links,
// by one appliance, unless it is left to BGP.

// InSecondSubnet reports whether addr is in a group's ranges and in no link's subnet, and is not left to BGP.
func (l *Layout) InSecondSubnet(addr netip.Addr) bool { return l.secondSubnets.Contains(addr) }

// DeclaredLayer2 reports whether addr's pool says that it is on a link.
func (l *Layout) DeclaredLayer2(addr netip.Addr) bool { return l.layer2.Contains(addr) }

// allLayer2 returns the groups with all their ranges marked as being on a link.
func allLayer2(groups []model.VRRPGroup) []model.VRRPGroup {
	groups = slices.Clone(groups)
	for i := range groups {
		ranges := slices.Clone(groups[i].Ranges)
		for k := range ranges {
			ranges[k].Layer2 = true
		}
		groups[i].Ranges = ranges
	}
	return groups
}

func layer2Ranges(groups ...model.VRRPGroup) *netipx.IPSet {
	var ranges []model.Range
	for _, g := range groups {
		for _, r := range g.Ranges {
			if r.Layer2 {
				ranges = append(ranges, r)
			}
		}
	}
	return setOf(ranges, nil)
}

// offLink returns those of addrs that are in no link's subnet.
func offLink(addrs *netipx.IPSet, host nexthop.Host) *netipx.IPSet {
	var b netipx.IPSetBuilder
	b.AddSet(addrs)
	for _, link := range host.Links {
		for _, subnet := range link.Subnets() {
			b.RemovePrefix(subnet)
		}
	}
	set, _ := b.IPSet() // the kernel's prefixes are valid
	return set
}

// electsForSecondSubnets reports whether a link is the one on which the owner of those is elected:
// that of the default route, or else the first.
func electsForSecondSubnets(link nexthop.Link, host nexthop.Host) bool {
	i := slices.IndexFunc(host.Links, func(l nexthop.Link) bool { return l.Ifindex == host.DefaultIfindex })
	return link.Ifindex == host.Links[max(i, 0)].Ifindex
}

// ownSubnetsFirst orders ranges for adverts. A peer heeds those only if it has what they list, and it may not
// have the second subnets.
func ownSubnetsFirst(ranges []netipx.IPRange, link nexthop.Link) []netipx.IPRange {
	var own, second []netipx.IPRange
	for _, r := range ranges {
		if link.Has(r.From()) {
			own = append(own, r)
		} else {
			second = append(second, r)
		}
	}
	return append(own, second...)
}
