package ctrl

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/internal/vrrp"
	"github.com/weir-lb/weir/ctrl/model"
)

// A group is a VRRP group as it lies on this machine's interfaces.
type group struct {
	model.VRRPGroup
	key    vrrp.Key // zero if it has no election here
	link   string
	voices []vrrp.Family
	// homes gives the interface of each address that it names or has adopted.
	homes map[netip.Addr]int
	// vips holds the addresses whose VIPs follow it, and known those that its adverts may list.
	vips, known *netipx.IPSet
	// sources holds the VIPs that have a source of their own, by that.
	sources map[netip.Addr]*netipx.IPSet
	// guessed lists the addresses that follow it, though their link has other groups too.
	guessed []netip.Addr
	// obstacle is why this machine cannot be its master.
	obstacle string
}

// place finds the interfaces of each group. One that cannot run still keeps its addresses from being answered for.
func place(wanted []model.VRRPGroup, host nexthop.Host) (groups []*group) {
	for _, spec := range wanted {
		if len(spec.Addrs) > 0 || len(spec.Ranges) == 0 {
			groups = admit(groups, placeNamed(spec, host))
			continue
		}
		for _, link := range host.Links {
			if g := placeOnLink(spec, link, host); g != nil {
				groups = admit(groups, g)
			}
		}
	}
	for _, g := range groups {
		g.key.SharedID = !g.AdvertisesIn(false) && g.key.ID != 0 && slices.ContainsFunc(groups, func(other *group) bool { return other.key == g.key && other.AdvertisesIn(false) })
	}
	return groups
}

// admit adds g, unless an earlier group has its place.
func admit(groups []*group, g *group) []*group {
	i := slices.IndexFunc(groups, func(other *group) bool {
		return g.key != vrrp.Key{} && other.key.Ifindex == g.key.Ifindex && other.ConflictsWith(g.VRRPGroup)
	})
	switch {
	case i < 0:
	case len(g.Ranges) > 0:
		first := groups[i]
		first.vips, first.known, first.SNAT = union(first.vips, g.vips), union(first.known, g.known), slices.Concat(first.SNAT, g.SNAT)
		first.sources = g.sources
		return groups
	default:
		g.key, g.obstacle = vrrp.Key{}, fmt.Sprintf("a group of %s has its id on %s; change one", cmp.Or(groups[i].Origin, "the file"), g.link)
	}
	return append(groups, g)
}

func placeNamed(spec model.VRRPGroup, host nexthop.Host) *group {
	g := &group{VRRPGroup: spec, homes: make(map[netip.Addr]int)}
	named := spec.AllAddrs()
	g.vips = setOf(spec.Ranges, named[:len(spec.Addrs)])
	g.known = union(g.vips, setOf(nil, spec.SNAT))

	var main nexthop.Link
	if len(host.Links) > 0 {
		main = host.Links[0]
	}
	for _, addr := range slices.Backward(named) {
		main = subnetOf(addr, main, host)
	}
	main, err := find(spec.Interface, main, host)
	if err != nil {
		g.obstacle = err.Error()
		return g
	}
	for i, addr := range named {
		home := main
		if i >= len(spec.Addrs) || spec.Interface == (model.Interface{}) {
			home = subnetOf(addr, main, host)
		}
		if i < len(spec.Addrs) {
			home, err = find(spec.Addrs[i].Interface, home, host)
		}
		if g.homes[addr] = home.Ifindex; err != nil {
			g.obstacle, err = fmt.Sprintf("%s: %v", addr, err), nil
		} else if !home.Up {
			g.obstacle = noLink(home)
		}
	}
	for _, link := range host.Links { // its VIPs are answered for wherever they are neighbours
		if !link.Up && slices.ContainsFunc(link.Subnets(), g.vips.OverlapsPrefix) {
			g.obstacle = noLink(link)
		}
	}
	g.speak(main, named[:len(spec.Addrs)])
	return g
}

// placeOnLink returns nil if the link has none of the group's ranges.
func placeOnLink(spec model.VRRPGroup, link nexthop.Link, host nexthop.Host) *group {
	var subnets netipx.IPSetBuilder
	for _, p := range link.Subnets() {
		if !p.IsSingleIP() {
			subnets.AddPrefix(p)
		}
	}
	if electsForSecondSubnets(link, host) {
		subnets.AddSet(secondSubnets(spec, host))
	}
	subnets.Intersect(setOf(spec.Ranges, spec.SNAT))
	onLink, _ := subnets.IPSet() // the kernel's prefixes are valid
	if len(onLink.Ranges()) == 0 {
		return nil
	}
	g := &group{VRRPGroup: spec, vips: onLink, known: onLink, sources: make(map[netip.Addr]*netipx.IPSet)}
	g.SNAT, g.Ranges = slices.DeleteFunc(slices.Clone(spec.SNAT), func(a netip.Addr) bool { return !onLink.Contains(a) }), nil
	g.SNAT = g.SNAT[:min(len(g.SNAT), model.MaxSNATAddresses)]
	for _, addr := range g.SNAT {
		g.sources[addr] = setOf(slices.DeleteFunc(slices.Clone(spec.Ranges), func(r model.Range) bool { return r.Source != addr }), nil)
	}
	listed := slices.Clone(g.SNAT)
	for _, r := range ownSubnetsFirst(onLink.Ranges(), link) {
		// An advert must list something.
		if g.Ranges = append(g.Ranges, model.Range{First: r.From(), Last: r.To()}); !slices.ContainsFunc(listed, like(r.From())) {
			listed = append(listed, r.From())
		}
	}
	g.speak(link, listed)
	return g
}

// snatFor returns the sources that a VIP of g may use.
func (g *group) snatFor(vip netip.Addr) []netip.Addr {
	for i, addr := range g.SNAT {
		if vips := g.sources[addr]; vips != nil && vips.Contains(vip) {
			return g.SNAT[i : i+1]
		}
	}
	return g.SNAT
}

func like(other netip.Addr) func(netip.Addr) bool {
	return func(a netip.Addr) bool { return a.Is4() == other.Is4() }
}

// speak gives g its adverts, if it takes part.
func (g *group) speak(link nexthop.Link, listed []netip.Addr) {
	g.link = link.Name
	if problems := g.Validate(); g.Refusal != "" || g.Priority == 0 {
		g.obstacle = g.Refusal
		return
	} else if len(problems) > 0 {
		g.obstacle = problems[0].Error()
		return
	}
	g.key = vrrp.Key{ID: uint8(g.ID), Ifindex: link.Ifindex}
	for _, family := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		if v := g.voice(link, family, listed); g.AdvertisesIn(family.Is6()) && v.Source.IsValid() {
			g.voices = append(g.voices, v)
		}
	}
	if !link.Up {
		g.obstacle = noLink(link)
	} else if len(g.voices) == 0 {
		g.obstacle = fmt.Sprintf("%s has no address of its own that adverts could come from yet; see 'ip address'", link.Name)
	}
}

func (g *group) voice(link nexthop.Link, family netip.Addr, listed []netip.Addr) vrrp.Family {
	v := vrrp.Family{Unicast: len(g.UnicastPeers) > 0}
	for _, addr := range listed {
		if addr.IsLinkLocalUnicast() && family.Is6() {
			v.Addrs = slices.Insert(v.Addrs, 0, addr) // RFC 9568, 5.2.9
		} else if like(family)(addr) {
			v.Addrs = append(v.Addrs, addr)
		}
	}
	for _, addr := range g.UnicastPeers {
		switch {
		case !like(family)(addr):
		case link.Owns(addr): // all may share one list, and the others expect this very address
			v.Source = addr
		default:
			v.Peers = append(v.Peers, addr)
		}
	}
	local := family.Is6() && (len(v.Peers) == 0 || v.Peers[0].IsLinkLocalUnicast())
	for _, p := range link.Addrs {
		if addr := p.Addr(); like(family)(addr) && (addr.Is4() || addr.IsLinkLocalUnicast() == local) && !slices.Contains(listed, addr) {
			v.Source = cmp.Or(v.Source, addr)
		}
	}
	if slices.Contains(link.Tentative, v.Source) {
		return vrrp.Family{}
	}
	return v
}

func noLink(link nexthop.Link) string { return link.Name + " has no link; see 'ip link'" }

// find returns otherwise for an Interface that is unset.
func find(want model.Interface, otherwise nexthop.Link, host nexthop.Host) (nexthop.Link, error) {
	if want == (model.Interface{}) {
		return otherwise, nil
	}
	for _, link := range slices.Concat(host.Links, host.Others) {
		inNetwork := slices.ContainsFunc(slices.Concat(link.Addrs, link.Lost), func(p netip.Prefix) bool { return want.Network.Contains(p.Addr()) })
		if link.Name == want.Name || inNetwork || want.DefaultRoute && link.Ifindex == host.DefaultIfindex {
			return link, nil
		}
	}
	switch {
	case want.DefaultRoute:
		return nexthop.Link{}, errors.New("the machine has no default route; see 'ip route'")
	case want.Name == "":
		return nexthop.Link{}, fmt.Errorf("no interface has an address in %s; see 'ip address'", want.Network)
	}
	return nexthop.Link{}, fmt.Errorf("the machine has no interface %q; see 'ip link'", want.Name)
}

// subnetOf returns the interface that has addr as a neighbour, or else otherwise.
func subnetOf(addr netip.Addr, otherwise nexthop.Link, host nexthop.Host) nexthop.Link {
	for _, link := range slices.Concat(host.Links, host.Others) {
		if !addr.IsLinkLocalUnicast() && slices.ContainsFunc(link.Subnets(), func(p netip.Prefix) bool { return p.Contains(addr) && p.Addr() != addr }) {
			return link
		}
	}
	return otherwise
}

// setOf leaves out what is invalid, which the model reports.
func setOf(ranges []model.Range, addrs []netip.Addr) *netipx.IPSet {
	var b netipx.IPSetBuilder
	for _, r := range ranges {
		b.AddRange(netipx.IPRangeFrom(r.First, r.Last))
	}
	for _, addr := range addrs {
		b.Add(addr)
	}
	set, _ := b.IPSet()
	return set
}

func union(a, b *netipx.IPSet) *netipx.IPSet {
	var both netipx.IPSetBuilder
	both.AddSet(a)
	both.AddSet(b)
	set, _ := both.IPSet() // sets are valid
	return set
}
