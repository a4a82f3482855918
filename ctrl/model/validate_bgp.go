package model

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"
)

// The limits of BGP.
const (
	MaxPeers       = 256
	MaxCommunities = 64 // in one list
	maxPassword    = 80 // bytes, as TCP MD5 has it

	maxAggregates = 1024
	maxImports    = 1024
	maxPrepend    = 16
	asTrans       = 23456 // stands in for four-octet numbers (RFC 6793)
)

func (c *checker) asn(field string, n uint32) {
	switch n {
	case 0:
		c.add(field, "is required")
	case asTrans:
		c.add(field, "23456 only stands in for a four-octet number; write that one")
	}
}

func (c *checker) peerList(field string, peers []netip.Addr) {
	fits := c.atMost(field, len(peers), MaxPeers)
	if fits {
		for i, addr := range peers {
			c.address(fmt.Sprintf("%s[%d]", field, i), addr)
		}
	}
}

func (c *checker) bgp(b BGP) {
	if b.ASN == 0 {
		return
	}
	c.asn("bgp.asn", b.ASN)
	if id := b.RouterID; id.IsValid() && (!id.Is4() || id.IsUnspecified() || id.IsMulticast()) {
		c.addf("bgp.routerId", "%s is not an IPv4 unicast address; any that no other speaker has will do", id)
	}
	c.nextHop("bgp.ipv4NextHop", b.IPv4NextHop, "IPv4", netip.Addr.Is4)
	c.nextHop("bgp.ipv6NextHop", b.IPv6NextHop, "IPv6", netip.Addr.Is6)
	c.atMost("bgp.communities", len(b.Communities), MaxCommunities)
	c.duration("bgp.drainDelay", b.DrainDelay, 0, 10*time.Minute, time.Millisecond)
	fits := c.atMost("bgp.aggregates", len(b.Aggregates), maxAggregates)
	if !fits {
		return
	}
	for i, a := range b.Aggregates {
		c.within(fmt.Sprintf("bgp.aggregates[%d]", i), func() { c.aggregate(a, b.Aggregates[:i]) })
	}
}

func (c *checker) nextHop(field string, hop netip.Addr, family string, inFamily func(netip.Addr) bool) {
	if !hop.IsValid() {
		return
	}
	routable := c.address(field, hop)
	if routable && !inFamily(hop) {
		c.addf(field, "%s is not an %s address", hop, family)
	}
}

func (c *checker) aggregate(a Aggregate, earlier []Aggregate) {
	switch {
	case !a.Prefix.IsValid():
		c.add("prefix", "is required")
	case a.Prefix.IsSingleIP() || !Routable(a.Prefix.Addr()):
		c.addf("prefix", "%s is not a range of unicast addresses, such as 203.0.113.0/24", a.Prefix)
	case slices.ContainsFunc(earlier, func(other Aggregate) bool { return other.Prefix == a.Prefix }):
		c.addf("prefix", "%s is listed twice", a.Prefix)
	}
	c.atMost("communities", len(a.Communities), MaxCommunities)
	c.peerList("peers", a.Peers)
}

func (c *checker) peers(peers []Peer, asn uint32) {
	fits := c.atMost("bgp.peers", len(peers), MaxPeers)
	if !fits {
		return
	}
	for i, p := range peers {
		c.within(fmt.Sprintf("bgp.peers[%d]", i), func() { c.peer(p, asn) })
	}
}

// Validate returns every problem of p, for a speaker in the given AS.
func (p Peer) Validate(asn uint32) []Problem {
	c := newChecker()
	c.peer(p, asn)
	return c.problems
}

func (c *checker) peer(p Peer, asn uint32) {
	c.address("address", p.Addr)
	c.asn("asn", p.ASN)
	if p.LocalASN != 0 {
		c.asn("localASN", p.LocalASN)
	}
	if p.Source.IsValid() {
		routable := c.address("sourceAddress", p.Source)
		if routable && p.Addr.IsValid() && p.Source.Is4() != p.Addr.Is4() {
			c.addf("sourceAddress", "%s is not in the family of the peer, %s", p.Source, p.Addr)
		}
	}
	internal := p.ASN != 0 && p.ASN == cmp.Or(p.LocalASN, asn)
	if p.Multihop != 0 && internal {
		c.add("multihop", "is for external peers, and this one is in our own AS, where any distance works; remove it")
	} else if p.Multihop != 0 && (p.Multihop < 2 || p.Multihop > 255) {
		c.addf("multihop", "%d is outside 2-255; for a peer on the link, remove it", p.Multihop)
	}
	if p.Prepend != 0 && internal {
		c.add("prepend", "would make a peer in our own AS refuse the routes; remove it, and lower localPref")
	} else if p.Prepend != 0 {
		c.upTo("prepend", p.Prepend, maxPrepend)
	}
	if len(p.Password) > maxPassword {
		c.addf("password", "is longer than TCP MD5 allows, which is %d bytes", maxPassword)
	}
	c.atMost("import", len(p.Import), maxImports)
	c.sessionTimers(p.Session)
	if p.BFD != (BFD{}) {
		c.bfd(p.BFD)
	}
}

func (c *checker) sessionTimers(s Session) {
	c.duration("holdTime", s.HoldTime, 3*time.Second, 65535*time.Second, time.Second)
	if s.KeepaliveTime != 0 {
		c.duration("keepaliveTime", s.KeepaliveTime, time.Second, max(s.HoldTime/2, time.Second), time.Second)
	}
	if s.RestartTime != 0 {
		c.duration("gracefulRestart.restartTime", s.RestartTime, time.Second, 4095*time.Second, time.Second)
	}
}

func (c *checker) bfd(b BFD) {
	c.duration("bfdTimers.transmitInterval", b.TransmitInterval, 10*time.Millisecond, time.Minute, time.Millisecond)
	c.duration("bfdTimers.receiveInterval", b.ReceiveInterval, 10*time.Millisecond, time.Minute, time.Millisecond)
	if b.Multiplier < 2 || b.Multiplier > 255 {
		c.addf("bfdTimers.multiplier", "%d is outside 2-255", b.Multiplier)
	}
}

func (c *checker) route(r RouteOptions) {
	c.atMost("bgpCommunities", len(r.Communities), MaxCommunities)
	c.peerList("bgpPeers", r.Peers)
	if r.MinHealthy != 0 && r.Always {
		c.add("bgpMinHealthyBackends", "has no effect beside bgpKeepAnnouncing; remove one")
	} else if r.MinHealthy != 0 {
		c.upTo("bgpMinHealthyBackends", r.MinHealthy, MaxVIPBackends)
	}
}
