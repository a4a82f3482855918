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
	MaxPassword    = 80 // bytes, as TCP MD5 has it

	maxAggregates = 1024
	maxImports    = 1024
	maxPrepend    = 16
	asTrans       = 23456 // stands in for four-octet numbers (RFC 6793)
)

// within runs check, and puts the problems that it finds under a path.
func (c *checker) within(path string, check func()) {
	first := len(c.problems)
	check()
	for i := first; i < len(c.problems); i++ {
		c.problems[i].Field = path + "." + c.problems[i].Field
	}
}

func (c *checker) atMost(field string, n, most int) bool {
	if n > most {
		c.add(field, fmt.Sprintf("has %d entries; the most is %d", n, most))
	}
	return n <= most
}

func (c *checker) lasts(field string, d, least, most, step time.Duration) {
	if d < least || d > most {
		c.add(field, fmt.Sprintf("%v is outside %v-%v", d, least, most))
	} else if d%step != 0 {
		c.add(field, fmt.Sprintf("%v is not a multiple of %v", d, step))
	}
}

func (c *checker) asn(field string, n uint32) {
	switch n {
	case 0:
		c.add(field, "is required")
	case asTrans:
		c.add(field, "23456 only stands in for a four-octet number; write that one")
	}
}

func (c *checker) audience(field string, peers []netip.Addr) {
	if c.atMost(field, len(peers), MaxPeers) {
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
		c.add("bgp.routerId", fmt.Sprintf("%s is not an IPv4 unicast address; any that no other speaker has will do", id))
	}
	if hop := b.IPv4NextHop; hop.IsValid() && c.address("bgp.ipv4NextHop", hop) && !hop.Is4() {
		c.add("bgp.ipv4NextHop", fmt.Sprintf("%s is not an IPv4 address", hop))
	}
	if hop := b.IPv6NextHop; hop.IsValid() && c.address("bgp.ipv6NextHop", hop) && !hop.Is6() {
		c.add("bgp.ipv6NextHop", fmt.Sprintf("%s is not an IPv6 address", hop))
	}
	c.atMost("bgp.communities", len(b.Communities), MaxCommunities)
	c.lasts("bgp.drainDelay", b.DrainDelay, 0, 10*time.Minute, time.Millisecond)
	if !c.atMost("bgp.aggregates", len(b.Aggregates), maxAggregates) {
		return
	}
	for i, a := range b.Aggregates {
		c.within(fmt.Sprintf("bgp.aggregates[%d]", i), func() {
			switch {
			case !a.Prefix.IsValid():
				c.add("prefix", "is required")
			case a.Prefix.IsSingleIP() || !Routable(a.Prefix.Addr()):
				c.add("prefix", fmt.Sprintf("%s is not a range of unicast addresses, such as 203.0.113.0/24", a.Prefix))
			case slices.ContainsFunc(b.Aggregates[:i], func(other Aggregate) bool { return other.Prefix == a.Prefix }):
				c.add("prefix", fmt.Sprintf("%s is listed twice", a.Prefix))
			}
			c.atMost("communities", len(a.Communities), MaxCommunities)
			c.audience("peers", a.Peers)
		})
	}
}

func (c *checker) peers(peers []Peer, asn uint32) {
	if !c.atMost("bgp.peers", len(peers), MaxPeers) {
		return
	}
	for i, p := range peers {
		c.within(fmt.Sprintf("bgp.peers[%d]", i), func() { c.peer(p, asn) })
	}
}

// Validate returns every problem of p, for a speaker in the given AS.
func (p Peer) Validate(asn uint32) []Problem {
	c := &checker{vip: -1}
	c.peer(p, asn)
	return c.problems
}

func (c *checker) peer(p Peer, asn uint32) {
	c.address("address", p.Addr)
	c.asn("asn", p.ASN)
	if p.LocalASN != 0 {
		c.asn("localASN", p.LocalASN)
	}
	if p.Source.IsValid() && c.address("sourceAddress", p.Source) && p.Addr.IsValid() && p.Source.Is4() != p.Addr.Is4() {
		c.add("sourceAddress", fmt.Sprintf("%s is not in the family of the peer, %s", p.Source, p.Addr))
	}
	internal := p.ASN != 0 && p.ASN == cmp.Or(p.LocalASN, asn)
	if p.Multihop != 0 && internal {
		c.add("multihop", "is for external peers, and this one is in our own AS, where any distance works; remove it")
	} else if p.Multihop != 0 && (p.Multihop < 2 || p.Multihop > 255) {
		c.add("multihop", fmt.Sprintf("%d is outside 2-255; for a peer on the link, remove it", p.Multihop))
	}
	if p.Prepend != 0 && internal {
		c.add("prepend", "would make a peer in our own AS refuse the routes; remove it, and lower localPref")
	} else if p.Prepend != 0 {
		c.upTo("prepend", p.Prepend, maxPrepend, "")
	}
	if len(p.Password) > MaxPassword {
		c.add("password", fmt.Sprintf("is longer than TCP MD5 allows, which is %d bytes", MaxPassword))
	}
	c.atMost("import", len(p.Import), maxImports)

	c.lasts("holdTime", p.HoldTime, 3*time.Second, 65535*time.Second, time.Second)
	if p.KeepaliveTime != 0 {
		c.lasts("keepaliveTime", p.KeepaliveTime, time.Second, max(p.HoldTime/2, time.Second), time.Second)
	}
	if p.RestartTime != 0 {
		c.lasts("gracefulRestart.restartTime", p.RestartTime, time.Second, 4095*time.Second, time.Second)
	}
	if p.BFD != (BFD{}) {
		c.lasts("bfdTimers.transmitInterval", p.BFD.TransmitInterval, 10*time.Millisecond, time.Minute, time.Millisecond)
		c.lasts("bfdTimers.receiveInterval", p.BFD.ReceiveInterval, 10*time.Millisecond, time.Minute, time.Millisecond)
		if n := p.BFD.Multiplier; n < 2 || n > 255 {
			c.add("bfdTimers.multiplier", fmt.Sprintf("%d is outside 2-255", n))
		}
	}
}

func (c *checker) route(r RouteOptions) {
	c.atMost("bgpCommunities", len(r.Communities), MaxCommunities)
	c.audience("bgpPeers", r.Peers)
	if r.MinHealthy != 0 && r.Always {
		c.add("bgpMinHealthyBackends", "has no effect beside bgpKeepAnnouncing; remove one")
	} else if r.MinHealthy != 0 {
		c.upTo("bgpMinHealthyBackends", r.MinHealthy, MaxVIPBackends, "")
	}
}
