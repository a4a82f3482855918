package model

import (
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// The limits of a Config.
const (
	MaxVIPs          = 50_000
	MaxBackends      = 200_000 // of all VIPs together
	MaxVIPBackends   = 8192
	MaxSNATAddresses = 64
	MaxSourceRanges  = 4096 // of one VIP
	MaxWeight        = 1000
	MaxPortRanges    = 64 // on one address
	MaxTimeout       = 7 * 24 * time.Hour

	maxAffinity    = 24 * time.Hour
	minTunnelMTU   = 1280 + 44 // so that any tunnel carries IPv6
	maxRate        = 1_000_000_000
	minMaglevSize  = 251
	maxMaglevSize  = 262139
	maxMaglevSlots = 1 << 26 // in all the tables whose size is fixed
	maxText        = 1024
	maxDNSServers  = 8
	maxThreshold   = 100
	minInterval    = 10 * time.Millisecond
)

// Routable reports whether addr may be that of a VIP or a backend.
func Routable(addr netip.Addr) bool {
	return addr.IsGlobalUnicast() && addr.Zone() == "" && !addr.Is4In6()
}

// Validate returns every problem of config.
func (config Config) Validate() []Problem {
	c := &checker{vip: -1}
	backends, slots, served := 0, 0, make(map[netip.Addr]bool)
	for _, vip := range config.VIPs {
		backends, slots = backends+len(vip.Backends), slots+min(vip.MaglevSize, maxMaglevSize)
		served[vip.Addr.Addr()] = true
	}
	if slots > maxMaglevSlots {
		c.add("vips", fmt.Sprintf("their maglevSize adds up to %d, counted once for each port; the most is %d", slots, maxMaglevSlots))
	}
	if len(config.VIPs) > MaxVIPs || backends > MaxBackends {
		c.add("vips", fmt.Sprintf("too many; the most is %d VIPs and %d backends in all, counted once for each port", MaxVIPs, MaxBackends))
		return c.problems
	}

	c.node(config.Node)
	c.bgp(config.BGP)
	c.peers(config.Peers, config.BGP.ASN)
	c.groups(config.Groups, config.Node, config.VIPs)
	c.flowSync(config.FlowSync)
	seen := make(map[Key]bool)
	ranges := make(map[netip.Addr][]Key)
	for i, vip := range config.VIPs {
		c.vip = i
		if vip.FlowPolicy != nil && vip.FlowPolicy != c.lastGuard {
			c.guardUse(vip)
		}
		c.portRange(vip.Key, ranges)
		c.checkVIP(vip, seen)
		c.backends(vip, config.Node, served)
	}
	c.elastics(config)
	c.followers(config)
	return c.problems
}

// Validate returns every problem that the parts of change have by themselves. They
// may come from several sources, so how they get on together is judged as they run.
func (change Change) Validate() []Problem {
	c := &checker{vip: -1}
	if change.Node != nil {
		c.node(*change.Node)
	}
	if change.BGP != nil {
		c.bgp(*change.BGP)
	}
	if change.FlowSync != nil {
		c.flowSync(*change.FlowSync)
	}
	if change.Routes != nil {
		for _, r := range *change.Routes {
			if !r.Valid() {
				c.add("routes", fmt.Sprintf("%s via %s is not a subnet behind a unicast address of its family", r.Prefix, r.Via))
			}
		}
	}
	seen := make(map[Key]bool, len(change.VIPs))
	for i, vip := range change.VIPs {
		c.vip = i
		c.checkVIP(vip, seen)
		c.backends(vip, Node{}, nil)
	}
	return c.problems
}

// Valid reports whether r could be installed.
func (r Route) Valid() bool {
	return Routable(r.Prefix.Addr()) && r.Prefix == r.Prefix.Masked() && Routable(r.Via) && r.Via.Is4() == r.Prefix.Addr().Is4()
}

func (c *checker) node(n Node) {
	if len(n.SNAT) > MaxSNATAddresses {
		c.add("snat.addresses", fmt.Sprintf("%d addresses; the most is %d", len(n.SNAT), MaxSNATAddresses))
		return
	}
	for i, addr := range n.SNAT {
		field := fmt.Sprintf("snat.addresses[%d]", i)
		if c.address(field, addr) && slices.Contains(n.SNAT[:i], addr) {
			c.add(field, fmt.Sprintf("%s is listed twice", addr))
		}
	}
	c.rateLimit(n.RateLimit)
	c.tunnel(n.Tunnel)
	c.atMost("dns.servers", len(n.DNS), maxDNSServers)
}

func (c *checker) tunnel(t Tunnel) {
	seen := make(map[bool]bool)
	for i, p := range t.Sources {
		field := fmt.Sprintf("tunnel.sources[%d]", i)
		if c.address(field, p.Addr()) && seen[p.Addr().Is4()] {
			c.add(field, fmt.Sprintf("%s is a second range in its family; keep one for IPv4 and one for IPv6", p))
		}
		seen[p.Addr().Is4()] = true
	}
	if t.MTU != 0 && (t.MTU < minTunnelMTU || t.MTU >= 1<<16) {
		c.add("tunnel.mtu", fmt.Sprintf("%d is outside %d-65535", t.MTU, minTunnelMTU))
	}
}

// portRange lets one range lie inside another, but not across its end.
func (c *checker) portRange(k Key, earlier map[netip.Addr][]Key) {
	list := earlier[k.Addr.Addr()]
	if k.LastPort == 0 {
		return
	}
	if len(list) == MaxPortRanges {
		c.add("port", fmt.Sprintf("is one range too many; the most on one address is %d", MaxPortRanges))
		return
	}
	holds := func(a, b Key) bool { return a.HasPort(b.Addr.Port()) && a.HasPort(b.LastPort) }
	for _, other := range list {
		if k.Overlaps(other) && !holds(k, other) && !holds(other, k) {
			c.add("port", fmt.Sprintf("%s overlaps %s in part; put one inside the other, or keep them apart", k, other))
			break
		}
	}
	earlier[k.Addr.Addr()] = append(list, k)
}

// Validate returns every problem of t, for a source that checks it before it has a VIP.
func (t Timeouts) Validate() []Problem {
	c := &checker{vip: -1}
	c.timeouts(t)
	return c.problems
}

func (c *checker) timeouts(t Timeouts) {
	check := func(field string, d time.Duration) {
		if d < 0 || d > MaxTimeout || d%time.Second != 0 {
			c.add(field, fmt.Sprintf("%v is not a whole number of seconds from 1s to 168h", d))
		}
	}
	check("timeouts.idle", t.Idle)
	check("timeouts.halfClosed", t.HalfClosed)
}

func (c *checker) rateLimit(r RateLimit) {
	if r != (RateLimit{}) {
		c.upTo("rateLimit.perSourcePacketsPerSecond", r.PerSecond, maxRate, "")
		c.upTo("rateLimit.burst", r.Burst, maxRate, "")
	}
}

func (c *checker) checkVIP(v VIP, seen map[Key]bool) {
	if seen[v.Key] && v.Addr.IsValid() {
		c.add("port", fmt.Sprintf("%s is listed twice; merge the two, or change one", v.Key))
	}
	seen[v.Key] = true
	c.address("address", v.Addr.Addr())
	c.guard(v)
	if !v.IsElastic() {
		c.upTo("port", int(v.Addr.Port()), 65535, "")
	}
	if v.Protocol != TCP && v.Protocol != UDP && !v.IsElastic() {
		c.add("protocol", fmt.Sprintf("%q is not tcp or udp", v.Protocol))
	}
	if v.LastPort != 0 && v.LastPort <= v.Addr.Port() {
		c.add("port", fmt.Sprintf("%d-%d is not a rising range", v.Addr.Port(), v.LastPort))
	}
	if !v.Mode.Valid() {
		c.add("mode", fmt.Sprintf("%q is not fullnat, nat, dsr, dsr-ipip or dsr-gre", v.Mode))
	}
	if v.Algorithm != "" && v.Algorithm != Maglev && v.Algorithm != LeastConnections {
		c.add("algorithm", fmt.Sprintf("%q is not maglev or leastConnections", v.Algorithm))
	}
	if v.MaxConnections != 0 {
		c.upTo("maxConnections", v.MaxConnections, maxRate, "")
	}
	if !(v.RefusedShare >= 0 && v.RefusedShare <= 1) {
		c.add("refusedShare", "is outside 0-1")
	}
	if c.timeouts(v.Timeouts); v.Protocol == UDP && v.Timeouts.HalfClosed != 0 {
		c.add("timeouts.halfClosed", "is for TCP, and this VIP is UDP; remove it")
	}
	least := max(minMaglevSize, len(v.Backends))
	if n := v.MaglevSize; n != 0 && (n < least || n > maxMaglevSize || !big.NewInt(int64(n)).ProbablyPrime(0)) {
		c.add("maglevSize", fmt.Sprintf("%d is not a prime from %d to %d; 16381 and 65537 are usual", n, least, maxMaglevSize))
	}
	if v.RateLimit != nil {
		c.rateLimit(*v.RateLimit)
		if v.Protocol == UDP && *v.RateLimit != (RateLimit{}) {
			c.add("rateLimit", "limits TCP SYNs, and this VIP is UDP; remove it")
		}
	}
	if v.Affinity != 0 && (v.Affinity < time.Second || v.Affinity > maxAffinity) {
		c.add("sessionAffinityTimeout", fmt.Sprintf("%v is outside 1s-24h", v.Affinity))
	}
	if n := len(v.SourceRanges); n > MaxSourceRanges {
		c.add("sourceRanges", fmt.Sprintf("%d ranges; the most is %d", n, MaxSourceRanges))
	} else if i := slices.IndexFunc(v.SourceRanges, func(p netip.Prefix) bool { return !p.IsValid() }); i >= 0 {
		c.add(fmt.Sprintf("sourceRanges[%d]", i), "is not a range")
	}
	c.route(v.Route)
	c.healthCheck(v.HealthCheck)
}

func (c *checker) backends(v VIP, node Node, served map[netip.Addr]bool) {
	if v.IsElastic() {
		c.elastic(v, node, served)
		return
	}
	if len(v.Backends) > MaxVIPBackends {
		c.add("backends", fmt.Sprintf("%d backends; the most for one VIP is %d", len(v.Backends), MaxVIPBackends))
		return
	}
	seen := make(map[netip.AddrPort]bool, len(v.Backends))
	for i, b := range v.Backends {
		at := fmt.Sprintf("backends[%d].", i)
		if c.backendAddr(at+"address", b.Addr.Addr(), v, node, served) && seen[b.Addr] {
			c.add(at+"address", fmt.Sprintf("%s is listed twice; list it once, with a higher weight", strings.TrimSuffix(b.Addr.String(), ":0")))
		}
		seen[b.Addr] = true

		switch port := b.Addr.Port(); {
		case v.Addr.Port() == 0, v.LastPort != 0 && port == 0:
		case port == 0:
			c.upTo(at+"port", 0, 65535, "")
		case v.Mode.IsDSR() && v.LastPort != 0:
			c.add(at+"port", fmt.Sprintf("%s cannot change a range of ports to %d; leave the port out, or use fullnat", v.Mode, port))
		case v.Mode.IsDSR() && port != v.Addr.Port():
			c.add(at+"port", fmt.Sprintf("%s cannot change port %d to %d; leave the port out, or use fullnat", v.Mode, v.Addr.Port(), port))
		}
		advice := ""
		if b.Weight == 0 {
			advice = "; to take a backend out of rotation and keep its connections, use 'weir drain'"
		}
		c.upTo(at+"weight", b.Weight, MaxWeight, advice)
		if !slices.Contains([]Readiness{"", Ready, Draining, Unready, Leaving}, b.Readiness) {
			c.add(at+"readiness", fmt.Sprintf("%q is not ready, draining, unready or leaving", b.Readiness))
		}
		if b.MAC[0]&1 != 0 {
			c.add(at+"mac", "is a multicast address; give the backend's own")
		}
	}
}

func (c *checker) backendAddr(field string, addr netip.Addr, v VIP, node Node, served map[netip.Addr]bool) bool {
	switch {
	case !c.address(field, addr):
	case v.Addr.IsValid() && addr.Is4() != v.Addr.Addr().Is4() && v.IsElastic():
		c.add(field, fmt.Sprintf("%s is not in the family of %s; give each family an elastic address of its own", addr, v.Addr.Addr()))
	case v.Addr.IsValid() && addr.Is4() != v.Addr.Addr().Is4() && !v.Mode.Tunnels():
		c.add(field, fmt.Sprintf("%s is not in the family of the VIP, %s; give each family a VIP of its own, or use dsr-ipip or dsr-gre", addr, v.Addr.Addr()))
	case served[addr]:
		c.add(field, fmt.Sprintf("%s is also a VIP's address, which Weir would take from the backend; give each its own", addr))
	case slices.Contains(node.SNAT, addr):
		c.add(field, fmt.Sprintf("%s is also in snat.addresses; those must be addresses that no other machine has", addr))
	default:
		return true
	}
	return false
}

// Validate returns every problem of r, likewise.
func (r RateLimit) Validate() []Problem {
	c := &checker{vip: -1}
	c.rateLimit(r)
	return c.problems
}
