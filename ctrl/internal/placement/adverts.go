package placement

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/internal/vrrp"
)

// setAdverts gives g an election on a link, with adverts that list some addresses, if it takes part.
func (g *Group) setAdverts(link nexthop.Link, listed []netip.Addr) {
	g.Link = link.Name
	if g.Refusal != "" || g.Priority == 0 {
		g.Obstacle = g.Refusal
		return
	}
	if problems := g.Validate(); len(problems) > 0 {
		g.Obstacle = problems[0].Error()
		return
	}
	g.Key = vrrp.Key{ID: uint8(g.ID), Ifindex: link.Ifindex}
	for _, ipv6 := range []bool{false, true} {
		if f := g.family(link, ipv6, listed); g.AdvertisesIn(ipv6) && f.Source.IsValid() {
			g.Families = append(g.Families, f)
		}
	}
	if !link.Up {
		g.Obstacle = noLink(link)
	} else if len(g.Families) == 0 {
		g.Obstacle = link.Name + " has no address of its own that adverts could come from yet; see 'ip address'"
	}
}

// family returns g's adverts in one address family. They have no Source if the link has none to send from.
func (g *Group) family(link nexthop.Link, ipv6 bool, listed []netip.Addr) vrrp.Family {
	f := vrrp.Family{Unicast: len(g.UnicastPeers) > 0}
	for _, addr := range listed {
		if ipv6 && addr.IsLinkLocalUnicast() {
			f.Addrs = slices.Insert(f.Addrs, 0, addr) // RFC 9568, 5.2.9
		} else if addr.Is4() != ipv6 {
			f.Addrs = append(f.Addrs, addr)
		}
	}
	for _, addr := range g.UnicastPeers {
		if addr.Is4() == ipv6 {
			continue
		}
		if link.Owns(addr) { // all may share one list, and the others then expect this very address
			f.Source = addr
		} else {
			f.Peers = append(f.Peers, addr)
		}
	}
	linkLocal := len(f.Peers) == 0 || f.Peers[0].IsLinkLocalUnicast()
	for _, p := range link.Addrs {
		addr := p.Addr()
		rightScope := addr.Is4() || addr.IsLinkLocalUnicast() == linkLocal
		if addr.Is4() != ipv6 && rightScope && !slices.Contains(listed, addr) {
			f.Source = cmp.Or(f.Source, addr)
		}
	}
	if slices.Contains(link.Tentative, f.Source) {
		return vrrp.Family{}
	}
	return f
}

func noLink(link nexthop.Link) string { return link.Name + " has no link; see 'ip link'" }
