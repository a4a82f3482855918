package ctrl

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

func inSubnet(links []nexthop.Link, addr netip.Addr) bool {
	return slices.ContainsFunc(links, func(l nexthop.Link) bool { return l.Has(addr) })
}

func (r *routing) hasPeers() bool { return r.config.ASN != 0 && len(r.peers) > 0 }

// withLayer2 makes all ranges layer-2 ones while no BGP peer could be sent them.
func (c *Controller) withLayer2(groups []model.VRRPGroup) []model.VRRPGroup {
	if c.routing.hasPeers() {
		return groups
	}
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

// secondSubnets returns the addresses of a group's layer-2 ranges that are in no link's subnet.
func secondSubnets(spec model.VRRPGroup, host nexthop.Host) *netipx.IPSet {
	var b netipx.IPSetBuilder
	for _, r := range spec.Ranges {
		if r.Layer2 {
			b.AddRange(netipx.IPRangeFrom(r.First, r.Last))
		}
	}
	for _, link := range host.Links {
		for _, subnet := range link.Subnets() {
			b.RemovePrefix(subnet)
		}
	}
	set, _ := b.IPSet() // it leaves out what is invalid
	return set
}

// electsForSecondSubnets reports whether a link is the one on which the owner of those is elected:
// that of the default route, or else the first.
func electsForSecondSubnets(link nexthop.Link, host nexthop.Host) bool {
	exit := slices.IndexFunc(host.Links, func(l nexthop.Link) bool { return l.Ifindex == host.DefaultIfindex })
	return link.Ifindex == host.Links[max(exit, 0)].Ifindex
}

// ownSubnetsFirst orders ranges for adverts, which a peer heeds only if it has what they list. It may not have the second subnets.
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

// inSecondSubnets returns those of the VIPs' addresses that are answered for on all links.
func (c *Controller) inSecondSubnets() map[netip.Addr]bool {
	grouped := new(netipx.IPSet)
	for _, spec := range c.withLayer2(c.roles.wanted) {
		grouped = union(grouped, secondSubnets(spec, c.host))
	}
	found := make(map[netip.Addr]bool)
	for addr, a := range c.addrs {
		if grouped.Contains(addr) || !inSubnet(c.host.Links, addr) && c.roles.groupOf(addr) == nil && c.unrouted(a) {
			found[addr] = true
		}
	}
	return found
}

// unrouted reports whether an address is a pool's that BGP does not announce. Only the VIPs tell, if pools have no group.
func (c *Controller) unrouted(a *address) bool {
	for _, v := range a.vips {
		if v.Origin != "" && (v.Route.Never || !c.routing.hasPeers()) {
			return true
		}
	}
	return false
}

// onlyGuessed reports whether an address is answered for in a second subnet although its pool does not say that there is one.
func (c *Controller) onlyGuessed(addr netip.Addr) bool {
	if !c.roles.everywhere[addr] {
		return false
	}
	declares := func(r model.Range) bool { return r.Layer2 && netipx.IPRangeFrom(r.First, r.Last).Contains(addr) }
	return !slices.ContainsFunc(c.roles.wanted, func(g model.VRRPGroup) bool { return slices.ContainsFunc(g.Ranges, declares) })
}
