package model

import (
	"fmt"
	"net/netip"
)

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
	fits := c.atMost("egress.sourceCIDRs", len(v.Egress.Sources), MaxEgressSources)
	if fits {
		for i, p := range v.Egress.Sources {
			field := fmt.Sprintf("egress.sourceCIDRs[%d]", i)
			valid := c.egressRange(field, p, addr)
			if valid && !Routable(p.Addr()) {
				c.addf(field, "%s is not a range of inside hosts; name theirs, such as 10.244.0.0/16", p)
			}
		}
	}
	fits = c.atMost("egress.destinationCIDRs", len(v.Egress.Destinations), maxEgressDestinations)
	if fits {
		for i, p := range v.Egress.Destinations {
			c.egressRange(fmt.Sprintf("egress.destinationCIDRs[%d]", i), p, addr)
		}
	}
}

// egressRange requires a range in the family of an elastic address, and reports whether p is one.
func (c *checker) egressRange(field string, p netip.Prefix, elastic netip.Addr) bool {
	switch {
	case !p.IsValid():
		c.add(field, "is not a range")
	case elastic.IsValid() && p.Addr().Is4() != elastic.Is4():
		c.addf(field, "%s is not in the family of %s; give each family an elastic address of its own", p, elastic)
	default:
		return true
	}
	return false
}

// elastics checks the elastic addresses for conflicts with each other, and with the rest of config.
func (c *checker) elastics(config Config) {
	var (
		count    int
		floating = make(map[netip.Addr]int)        // to the index of its VIP
		targets  = make(map[netip.Addr]netip.Addr) // to their floating addresses
		sources  = make(map[netip.Prefix][]*VIP)
		snat     = config.snatAddrs()
	)
	for i := range config.VIPs {
		v := &config.VIPs[i]
		if !v.IsElastic() {
			continue
		}
		c.vip = i
		count++
		if count > maxElasticIPs {
			c.addf("address", "is one elastic address too many; the most is %d", maxElasticIPs)
			return
		}
		addr := v.Addr.Addr()
		if snat[addr] {
			c.addf("address", "%s is also an address for source NAT; give each its own", addr)
		}
		if v.IsFloating() {
			target := v.Backends[0].Addr.Addr()
			if other, taken := targets[target]; taken {
				c.addf("floating.target", "%s already has the floating address %s, and can have only one", target, other)
			}
			floating[addr] = i
			targets[target] = addr
		}
		c.egressSources(v, sources)
	}
	c.egressPorts(config.VIPs)
	for _, v := range config.VIPs {
		if i, floats := floating[v.Addr.Addr()]; floats && !v.IsElastic() {
			c.vip = i
			c.add("floating", "is one to one, and excludes forwards and VIPs on its address; keep one of the two")
			delete(floating, v.Addr.Addr())
		}
	}
}

func (config Config) snatAddrs() map[netip.Addr]bool {
	snat := make(map[netip.Addr]bool)
	for _, addr := range config.Node.SNAT {
		snat[addr] = true
	}
	for _, g := range config.Groups {
		for _, addr := range g.SNAT {
			snat[addr] = true
		}
	}
	return snat
}

// egressSources checks v's sources against those of earlier VIPs, and adds them.
func (c *checker) egressSources(v *VIP, earlier map[netip.Prefix][]*VIP) {
	for i, source := range capped(v.Egress.Sources, MaxEgressSources) {
		for _, other := range earlier[source] {
			if other != v && v.Egress.Overlaps(other.Egress) {
				c.addf(fmt.Sprintf("egress.sourceCIDRs[%d]", i), "%s already leaves from %s; "+
					"narrow one, or give them different destinationCIDRs", source, other.Addr.Addr())
				break
			}
		}
		earlier[source] = append(earlier[source], v)
	}
}

// Flows leave from the ports above the well-known ones. With fewer of those than this, a search for one often fails.
const (
	firstEgressPort = 1024
	minEgressPorts  = 8192
)

// egressPorts checks that the forwards on an address leave enough source ports for its egress.
func (c *checker) egressPorts(vips []VIP) {
	type portSpace struct {
		addr     netip.Addr
		protocol Protocol
	}
	taken := make(map[portSpace]int)
	for i := range vips {
		if v := &vips[i]; v.LastPort >= firstEgressPort {
			first := max(int(v.Addr.Port()), firstEgressPort)
			taken[portSpace{v.Addr.Addr(), v.Protocol}] += int(v.LastPort) - first + 1
		}
	}
	for i := range vips {
		if !vips[i].Egress.On {
			continue
		}
		addr := vips[i].Addr.Addr()
		free := 1<<16 - firstEgressPort - max(taken[portSpace{addr, TCP}], taken[portSpace{addr, UDP}])
		if free < minEgressPorts {
			c.vip = i
			c.addf("egress", "needs %d ports from %d up that no forward has; "+
				"narrow those, or give it an address of its own", minEgressPorts, firstEgressPort)
		}
	}
}
