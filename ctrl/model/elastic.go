package model

import (
	"fmt"
	"net/netip"
	"slices"
)

// An ElasticIP is an address with rules. It is served as VIPs.
type ElasticIP struct {
	Addr netip.Addr
	// Floating, if valid, gets all that comes to Addr, and all that it sends out comes from there.
	Floating netip.Addr
	// Forwards have Addr in their Keys. The fields below apply to them too.
	Forwards   []VIP
	Egress     Egress
	FlowPolicy *FlowPolicy
	VRRPGroup  int
	Route      RouteOptions
	Origin     string
}

// Egress says whose flows to the outside come from an elastic address.
type Egress struct {
	// On is true even while there are no Sources, as when a selector finds no pod.
	On           bool
	Sources      []netip.Prefix
	Destinations []netip.Prefix // empty for all
}

// The limits of elastic addresses.
const (
	maxElasticIPs         = 2048
	MaxEgressSources      = 16384 // of one
	maxEgressDestinations = 256
)

// VIPs returns first the one that has the address as a whole, and then the forwards.
func (e ElasticIP) VIPs() []VIP {
	whole := VIP{Key: Key{Addr: netip.AddrPortFrom(e.Addr, 0), Protocol: All}, Mode: FullNAT, Egress: e.Egress, HealthCheck: HealthCheck{Type: ProbeNone}}
	if e.Floating.IsValid() {
		whole.Backends = []Backend{{Addr: netip.AddrPortFrom(e.Floating, 0), Weight: 1}}
	}
	if whole.HasEgress() {
		whole.Mode = NAT
	}
	list := append([]VIP{whole}, e.Forwards...)
	for i := range list {
		v := &list[i]
		v.FlowPolicy, v.VRRPGroup, v.Route, v.Origin = e.FlowPolicy, e.VRRPGroup, e.Route, e.Origin
	}
	return list
}

// IsElastic reports whether k is that of an elastic address as a whole.
func (k Key) IsElastic() bool { return k.Protocol == All && k.Addr.Port() == 0 && k.LastPort == 0 }

// IsFloating reports whether v is a floating address, whose one backend is its target.
func (v *VIP) IsFloating() bool { return v.IsElastic() && len(v.Backends) > 0 }

// HasEgress reports whether flows may leave from v's address.
func (v *VIP) HasEgress() bool { return v.IsFloating() || v.Egress.On }

// Validate returns every problem that e has by itself. Each has its whole path.
func (e ElasticIP) Validate() []Problem {
	problems := Config{VIPs: e.VIPs()}.Validate()
	for i, p := range problems {
		if p.VIP > 0 {
			problems[i].Field = fmt.Sprintf("forwards[%d].%s", p.VIP-1, p.Field)
		}
	}
	return problems
}

func (c *checker) elastic(v VIP, node Node, served map[netip.Addr]bool) {
	addr := v.Addr.Addr()
	if v.IsFloating() && (v.Egress.On || len(v.Backends) > 1) {
		c.add("floating", "is one to one, and excludes egress; keep one of the two")
	}
	for _, b := range v.Backends {
		c.backendAddr("floating.target", b.Addr.Addr(), v, node, served)
	}
	check := func(field string, list []netip.Prefix, most int, source bool) {
		if !c.atMost(field, len(list), most) {
			return
		}
		for i, p := range list {
			switch field := fmt.Sprintf("%s[%d]", field, i); {
			case !p.IsValid():
				c.add(field, "is not a range")
			case addr.IsValid() && p.Addr().Is4() != addr.Is4():
				c.add(field, fmt.Sprintf("%s is not in the family of %s; give each family an elastic address of its own", p, addr))
			case source && !Routable(p.Addr()):
				c.add(field, fmt.Sprintf("%s is not a range of inside hosts; name theirs, such as 10.244.0.0/16", p))
			}
		}
	}
	check("egress.sourceCIDRs", v.Egress.Sources, MaxEgressSources, true)
	check("egress.destinationCIDRs", v.Egress.Destinations, maxEgressDestinations, false)
}

// Overlaps reports whether e and other, given one source, could not tell whose a flow is.
func (e Egress) Overlaps(other Egress) bool {
	destinations := func(e Egress) map[netip.Prefix]bool {
		set := map[netip.Prefix]bool{{}: len(e.Destinations) == 0}
		for _, p := range e.Destinations {
			if p.Bits() == 0 {
				p = netip.Prefix{}
			}
			set[p] = true
		}
		return set
	}
	theirs := destinations(other)
	for p, has := range destinations(e) {
		if has && theirs[p] {
			return true
		}
	}
	return false
}

// elastics checks how they get on with each other, and with the rest.
func (c *checker) elastics(config Config) {
	var (
		count    int
		floating = make(map[netip.Addr]int)
		targets  = make(map[netip.Addr]netip.Addr)
		sources  = make(map[netip.Prefix][]*VIP)
		snat     = make(map[netip.Addr]bool)
	)
	for _, addr := range config.Node.SNAT {
		snat[addr] = true
	}
	for _, g := range config.Groups {
		for _, addr := range g.SNAT {
			snat[addr] = true
		}
	}
	for i := range config.VIPs {
		v, addr := &config.VIPs[i], config.VIPs[i].Addr.Addr()
		if c.vip = i; !v.IsElastic() {
			continue
		}
		if count++; count > maxElasticIPs {
			c.add("address", fmt.Sprintf("is one elastic address too many; the most is %d", maxElasticIPs))
			return
		}
		if snat[addr] {
			c.add("address", fmt.Sprintf("%s is also an address for source NAT; give each its own", addr))
		}
		if v.IsFloating() {
			target := v.Backends[0].Addr.Addr()
			if other, taken := targets[target]; taken {
				c.add("floating.target", fmt.Sprintf("%s already has the floating address %s, and can have only one", target, other))
			}
			floating[addr], targets[target] = i, addr
		}
		for n, source := range v.Egress.Sources[:min(len(v.Egress.Sources), MaxEgressSources)] {
			for _, other := range sources[source] {
				if other != v && v.Egress.Overlaps(other.Egress) {
					c.add(fmt.Sprintf("egress.sourceCIDRs[%d]", n), fmt.Sprintf("%s already leaves from %s; narrow one, or give them different destinationCIDRs", source, other.Addr.Addr()))
					break
				}
			}
			sources[source] = append(sources[source], v)
		}
	}
	c.roomToLeave(config.VIPs)
	for _, v := range config.VIPs {
		if i, floats := floating[v.Addr.Addr()]; floats && !v.IsElastic() {
			c.vip = i
			c.add("floating", "is one to one, and excludes forwards and VIPs on its address; keep one of the two")
			delete(floating, v.Addr.Addr())
		}
	}
}

// Flows leave from the ports above the well-known ones. With fewer of those than this, a search for one often fails.
const (
	firstEgressPort = 1024
	minEgressPorts  = 8192
)

// roomToLeave checks that forwards leave some ports to the flows that are let out from their address.
func (c *checker) roomToLeave(vips []VIP) {
	whole := func(v *VIP, p Protocol) Key { return Key{Addr: netip.AddrPortFrom(v.Addr.Addr(), 0), Protocol: p} }
	taken := make(map[Key]int)
	for i := range vips {
		if v := &vips[i]; v.LastPort >= firstEgressPort {
			taken[whole(v, v.Protocol)] += int(v.LastPort) - max(int(v.Addr.Port()), firstEgressPort) + 1
		}
	}
	for i := range vips {
		if v := &vips[i]; v.Egress.On && 1<<16-firstEgressPort-max(taken[whole(v, TCP)], taken[whole(v, UDP)]) < minEgressPorts {
			c.vip = i
			c.add("egress", fmt.Sprintf("needs %d ports from %d up that no forward has; narrow those, or give it an address of its own", minEgressPorts, firstEgressPort))
		}
	}
}

// ConflictsWith reports whether v, an elastic address as a whole, leaves no room for a VIP of another source.
func (v *VIP) ConflictsWith(other *VIP) bool {
	switch {
	case v.Addr.Addr() == other.Addr.Addr():
		return true
	case v.IsFloating() && other.IsFloating():
		return v.Backends[0].Addr == other.Backends[0].Addr
	case !v.Egress.On || !other.Egress.On || !v.Egress.Overlaps(other.Egress):
		return false
	}
	sources := make(map[netip.Prefix]bool)
	for _, p := range v.Egress.Sources {
		sources[p] = true
	}
	return slices.ContainsFunc(other.Egress.Sources, func(p netip.Prefix) bool { return sources[p] })
}
