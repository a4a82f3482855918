package model

import (
	"fmt"
	"net/netip"
	"slices"
	"time"
)

// The limits of a Config.
const (
	MaxVIPs          = 50_000
	MaxBackends      = 200_000 // of all VIPs together
	MaxVIPBackends   = 8192
	MaxSNATAddresses = 64
	maxSourceRanges  = 4096 // of one VIP
	MaxWeight        = 1000
	maxPortRanges    = 64 // on one address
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
	c := newChecker()
	var backends, slots int
	served := make(map[netip.Addr]bool)
	for _, vip := range config.VIPs {
		backends += len(vip.Backends)
		slots += min(vip.MaglevSize, maxMaglevSize)
		served[vip.Addr.Addr()] = true
	}
	if slots > maxMaglevSlots {
		c.addf("vips", "their maglevSize adds up to %d, counted once for each port; the most is %d",
			slots, maxMaglevSlots)
	}
	if len(config.VIPs) > MaxVIPs || backends > MaxBackends {
		c.addf("vips", "too many; the most is %d VIPs and %d backends in all, counted once for each port",
			MaxVIPs, MaxBackends)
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
		if vip.FlowPolicy != nil && vip.FlowPolicy != c.lastPolicy {
			c.policyUse(vip)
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
// may come from several sources, so conflicts between them are found only when they are applied.
func (change Change) Validate() []Problem {
	c := newChecker()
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
				c.addf("routes", "%s via %s is not a subnet behind a unicast address of its family", r.Prefix, r.Via)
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
	subnet := r.Prefix.Addr()
	return Routable(subnet) && r.Prefix == r.Prefix.Masked() && Routable(r.Via) && r.Via.Is4() == subnet.Is4()
}

func (c *checker) node(n Node) {
	if len(n.SNAT) > MaxSNATAddresses {
		c.addf("snat.addresses", "%d addresses; the most is %d", len(n.SNAT), MaxSNATAddresses)
		return
	}
	for i, addr := range n.SNAT {
		field := fmt.Sprintf("snat.addresses[%d]", i)
		routable := c.address(field, addr)
		if routable && slices.Contains(n.SNAT[:i], addr) {
			c.addf(field, "%s is listed twice", addr)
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
		routable := c.address(field, p.Addr())
		if routable && seen[p.Addr().Is4()] {
			c.addf(field, "%s is a second range in its family; keep one for IPv4 and one for IPv6", p)
		}
		seen[p.Addr().Is4()] = true
	}
	if t.MTU != 0 && (t.MTU < minTunnelMTU || t.MTU >= 1<<16) {
		c.addf("tunnel.mtu", "%d is outside %d-65535", t.MTU, minTunnelMTU)
	}
}
