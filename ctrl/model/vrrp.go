package model

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"
)

// A VRRPGroup is addresses that only its master answers for.
type VRRPGroup struct {
	ID int
	// Interface carries its adverts. Unset, it is the one whose subnet has one of Addrs, or else the appliance's first.
	Interface Interface
	// Addrs are bound in the master's kernel, unless they are those of VIPs. A group
	// that has none runs on each link that has some of its Ranges, and holds only those.
	Addrs []VirtualAddr
	// SNAT lists the sources of the flows that the master opens for the group's VIPs.
	SNAT []netip.Addr
	// Ranges holds further VIPs. Those of a group whose ID an earlier one has on the link go to that one.
	Ranges []Range

	// Priority is zero for an appliance that takes no part, and only leaves the addresses alone.
	Priority       int
	Preempt        bool
	Version        int
	AdvertInterval time.Duration
	Password       Secret
	// PlainChecksum leaves the pseudo-header out of the checksum of version 3 over IPv4.
	PlainChecksum bool
	// UnicastPeers get the adverts in place of the multicast group. Unless both lists are empty, only those in one are heard.
	UnicastPeers, AllowedPeers []netip.Addr

	// Origin tells people what it was made from, if not from the file.
	Origin string
	// Refusal, if set, is why it must not run.
	Refusal string
}

// A VirtualAddr has the length of the subnet with which it is bound.
type VirtualAddr struct {
	Prefix    netip.Prefix
	Interface Interface // unset for the group's
}

// A Range includes both its ends.
type Range struct {
	First, Last netip.Addr
	// Source, if set, is the one of the group's SNAT that its VIPs use, so that their flows depend on no other.
	Source netip.Addr
	// Layer2 says that its VIPs are on the link even where the appliance has no address in their subnet.
	Layer2 bool
}

// An Interface is found in one of three ways, or is unset.
type Interface struct {
	Name         string
	Network      netip.Prefix // has one of its addresses
	DefaultRoute bool
}

// The defaults and limits of VRRP.
const (
	DefaultPriority       = 100
	DefaultVRRPVersion    = 3
	DefaultAdvertInterval = time.Second

	MaxGroups     = 255
	MaxGroupAddrs = 64 // so that an advert fits any link
	maxGroupPeers = 64
)

// AdvertisesIn reports whether g sends adverts in a family. Its addresses in another follow without.
func (g VRRPGroup) AdvertisesIn(ipv6 bool) bool {
	inFamily := func(a netip.Addr) bool { return a.Is6() == ipv6 }
	has := slices.ContainsFunc(g.Addrs, func(a VirtualAddr) bool { return inFamily(a.Prefix.Addr()) }) ||
		len(g.Addrs) == 0 && slices.ContainsFunc(g.Ranges, func(r Range) bool { return inFamily(r.First) })
	return has && (g.Version != 2 || !ipv6) && (len(g.UnicastPeers) == 0 || slices.ContainsFunc(g.UnicastPeers, inFamily))
}

// AllAddrs lists Addrs and SNAT.
func (g VRRPGroup) AllAddrs() (addrs []netip.Addr) {
	for _, a := range g.Addrs {
		addrs = append(addrs, a.Prefix.Addr())
	}
	return append(addrs, g.SNAT...)
}

// Validate returns every problem of g.
func (g VRRPGroup) Validate() []Problem {
	c := &checker{vip: -1}
	c.group(g)
	return c.problems
}

func (c *checker) group(g VRRPGroup) {
	c.upTo("id", g.ID, 255, "")
	if g.Priority != 0 {
		c.upTo("priority", g.Priority, 255, "")
	}
	switch g.Version {
	case 2:
		c.lasts("advertInterval", g.AdvertInterval, time.Second, 255*time.Second, time.Second)
		if g.PlainChecksum {
			c.add("pseudoHeader", "has no effect in version 2; remove it")
		}
	case 3:
		c.lasts("advertInterval", g.AdvertInterval, 10*time.Millisecond, 40950*time.Millisecond, 10*time.Millisecond)
		if g.Password != "" {
			c.add("version", "is 3, which has no password; write version: 2, or remove the password")
		}
	default:
		c.add("version", fmt.Sprintf("%d is not 2 or 3", g.Version))
	}
	if !c.atMost("virtualIPAddresses", len(g.Addrs), MaxGroupAddrs) || !c.atMost("snatAddresses", len(g.SNAT), MaxSNATAddresses) ||
		!c.atMost("unicastPeers", len(g.UnicastPeers), maxGroupPeers) || !c.atMost("allowedPeers", len(g.AllowedPeers), maxGroupPeers) {
		return
	}

	before, named := len(c.problems), g.AllAddrs()
	for i, addr := range named {
		if field := namedField(g, i); (i < len(g.Addrs) && linkLocal(addr) || c.address(field, addr)) && slices.Contains(named[:i], addr) {
			c.add(field, fmt.Sprintf("%s is listed twice", addr))
		}
	}
	for i, a := range g.Addrs {
		p := a.Prefix
		if first, last := p.Masked().Addr(), netipx.PrefixLastIP(p); p.Bits() == 0 || p.Bits() < p.Addr().BitLen()-1 && (p.Addr() == first || p.Addr().Is4() && p.Addr() == last) {
			c.add(namedField(g, i), fmt.Sprintf("%s is a subnet's own address; write that of one host in it", p))
		}
	}
	for field, peers := range map[string][]netip.Addr{"unicastPeers": g.UnicastPeers, "allowedPeers": g.AllowedPeers} {
		for i, addr := range peers {
			if !linkLocal(addr) {
				c.address(fmt.Sprintf("%s[%d]", field, i), addr)
			}
		}
	}
	heard := func(a netip.Addr) bool { return g.AdvertisesIn(a.Is6()) }
	switch speaks := g.AdvertisesIn(false) || g.AdvertisesIn(true); {
	case len(c.problems) > before:
	case speaks && len(g.AllowedPeers) > 0 && !slices.ContainsFunc(g.AllowedPeers, heard):
		c.add("allowedPeers", "has no address in the family of the group's adverts, so none would be heard; add one")
	case speaks:
	case len(g.Addrs) == 0:
		c.add("virtualIPAddresses", "is required: list at least one address")
	case g.Version == 2 && len(g.UnicastPeers) == 0:
		c.add("version", "is 2, which is only for IPv4, and the group has no such address; write version: 3")
	default:
		c.add("unicastPeers", "has no address in the family of the group's adverts; add one")
	}
}

func linkLocal(addr netip.Addr) bool {
	return addr.Is6() && addr.IsLinkLocalUnicast() && addr.Zone() == ""
}

// namedField returns the path of the i-th address of AllAddrs.
func namedField(g VRRPGroup, i int) string {
	if i < len(g.Addrs) {
		return fmt.Sprintf("virtualIPAddresses[%d].address", i)
	}
	return fmt.Sprintf("snatAddresses[%d]", i-len(g.Addrs))
}

func (c *checker) groups(groups []VRRPGroup, node Node, vips []VIP) {
	if len(groups) == 0 || !c.atMost("vrrpInstances", len(groups), MaxGroups) {
		return
	}
	owners, backends := make(map[netip.Addr]int), make(map[netip.Addr]bool)
	for _, v := range vips {
		for _, b := range v.Backends {
			backends[b.Addr.Addr()] = true
		}
	}
	for i, g := range groups {
		c.within(fmt.Sprintf("vrrpInstances[%d]", i), func() {
			c.group(g)
			if slices.ContainsFunc(groups[:i], func(other VRRPGroup) bool { return other.Interface == g.Interface && other.ConflictsWith(g) }) {
				c.add("id", fmt.Sprintf("%d is listed twice; merge the two, or change one", g.ID))
			}
			for n, addr := range g.AllAddrs() {
				switch owner, owned := owners[addr]; {
				case !addr.IsValid() || linkLocal(addr):
				case owned && owner != i:
					c.add(namedField(g, n), fmt.Sprintf("%s is also in vrrpInstances[%d]; an address can follow only one group", addr, owner))
				case slices.Contains(node.SNAT, addr):
					c.add(namedField(g, n), fmt.Sprintf("%s is also in snat.addresses, which are this appliance's alone; keep it in one place", addr))
				case backends[addr]:
					c.add(namedField(g, n), fmt.Sprintf("%s is also a backend's address, which the group would take from it; give each its own", addr))
				}
				owners[addr] = i
			}
		})
	}
}

// ConflictsWith reports whether the two could not be told apart on one link.
func (g VRRPGroup) ConflictsWith(other VRRPGroup) bool {
	return g.ID == other.ID && (g.AdvertisesIn(false) && other.AdvertisesIn(false) || g.AdvertisesIn(true) && other.AdvertisesIn(true))
}
