package model

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strconv"
)

// A FlowPolicy filters, polices and logs flows. The VIPs of one owner point to the same one, and share its limits.
type FlowPolicy struct {
	// Name is that of the owner, and differs from those of all others.
	Name string
	// Firewall is stateful. The first rule that matches decides, and a direction that has any drops the rest.
	Firewall  []Rule
	Bandwidth Bandwidth
	FlowLog   *FlowLog
}

// IsZero reports whether g, which may be nil, does nothing.
func (g *FlowPolicy) IsZero() bool {
	return g == nil || len(g.Firewall) == 0 && g.Bandwidth.Limit == Limit{} && len(g.Bandwidth.Ranges) == 0 && g.FlowLog == nil
}

// Direction is that of a flow's first packet.
type Direction string

// The directions.
const (
	Inbound  Direction = "ingress"
	Outbound Direction = "egress"
)

// A Match describes flows by their first packet, before it is translated. What is left empty matches all.
type Match struct {
	Direction             Direction
	Protocol              IPProtocol
	Sources, Destinations []netip.Prefix
	SourcePorts, Ports    []PortRange
}

// IPProtocol is a protocol's number. Zero is any, and ICMP stands for ICMPv6 too.
type IPProtocol uint8

const (
	ipICMP IPProtocol = 1
	ipTCP  IPProtocol = 6
	ipUDP  IPProtocol = 17
)

var protocolWords = map[IPProtocol]string{ipICMP: "icmp", ipTCP: "tcp", ipUDP: "udp", 58: "icmpv6", 132: "sctp"}

// Name returns a word for the usual ones, and otherwise the number.
func (p IPProtocol) Name() string { return cmp.Or(protocolWords[p], strconv.Itoa(int(p))) }

func (p IPProtocol) mayHavePorts() bool { return p == 0 || p == ipTCP || p == ipUDP }

// A PortRange includes both its ends.
type PortRange struct{ First, Last uint16 }

// A Rule has a Direction.
type Rule struct {
	Allow bool
	Match
	// Names are in DNS, and add their addresses to the far end's: the Sources, or for Outbound the Destinations.
	Names []string
}

// Bandwidth is policed on each appliance.
type Bandwidth struct {
	Limit
	// Ranges replace that, in the directions that they give, for the flows whose far end or else whose inside source is in their CIDR.
	Ranges []Limit
}

// A Limit counts the bits of IP packets. A rate of zero is none, and a Burst of zero the default.
type Limit struct {
	CIDR                   netip.Prefix
	Ingress, Egress, Burst int64
}

// A FlowLog asks for records of flows.
type FlowLog struct {
	Start, End bool
	// Exclude wins over Include, which is empty for all.
	Include, Exclude []Match
	PerSecond, Burst int
}

// DefaultFlowLog tells of both ends of every flow.
func DefaultFlowLog() FlowLog { return FlowLog{Start: true, End: true, PerSecond: 100, Burst: 1000} }

// The limits of a FlowPolicy.
const (
	maxRules = 50_000
	maxNames = 256

	maxRuleEntries = 200_000 // CIDRs and ports, of all its rules
	maxLimitRanges = 1024
	maxLogFilters  = 64
	minBits        = 8000
	maxBits        = 10_000_000_000_000
	maxLogRate     = 100_000
	maxLogBurst    = 1_000_000
)

// Names lists those of the rules of g, which may be nil, in order and once each.
func (g *FlowPolicy) Names() (names []string) {
	if g == nil {
		return nil
	}
	for i := range g.Firewall {
		names = append(names, g.Firewall[i].Names...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Validate returns every problem that g would have as that of a VIP in a mode.
func (g *FlowPolicy) Validate(mode Mode) []Problem {
	c, v := &checker{vip: -1}, VIP{Mode: mode, FlowPolicy: g}
	c.guard(v)
	c.guardUse(v)
	return c.problems
}

// guard checks each once, however many VIPs have it.
func (c *checker) guard(v VIP) {
	g := v.FlowPolicy
	if g == nil {
		return
	}
	for field, l := range g.Bandwidth.all() {
		if l.Egress != 0 && v.Mode.IsDSR() {
			c.add(field+".egress", fmt.Sprintf("cannot be limited under %s, since replies do not pass here; remove it, or use fullnat", v.Mode))
		}
	}
	if g == c.lastGuard {
		return
	}
	c.lastGuard = g
	c.firewall(g)
	c.bandwidth(g.Bandwidth)
	if l := g.FlowLog; l != nil {
		c.upTo("flowLog.rateLimit.recordsPerSecond", l.PerSecond, maxLogRate, "")
		c.upTo("flowLog.rateLimit.burst", l.Burst, maxLogBurst, "")
		if c.atMost("flowLog.include", len(l.Include), maxLogFilters) && c.atMost("flowLog.exclude", len(l.Exclude), maxLogFilters) {
			l.filters(c.match)
		}
	}
}

func (l *FlowLog) filters(f func(field string, m Match)) {
	for i, m := range l.Include {
		f(fmt.Sprintf("flowLog.include[%d]", i), m)
	}
	for i, m := range l.Exclude {
		f(fmt.Sprintf("flowLog.exclude[%d]", i), m)
	}
}

func (c *checker) firewall(g *FlowPolicy) {
	if !c.atMost("firewall", len(g.Firewall), maxRules) {
		return
	}
	entries := 0
	for i, r := range g.Firewall {
		field := fmt.Sprintf("firewall[%d]", i)
		if c.match(field, r.Match); r.Direction == "" {
			c.add(field+".direction", "is required")
		}
		entries += len(r.Sources) + len(r.Destinations) + len(r.SourcePorts) + len(r.Ports) + len(r.Names)
	}
	if entries > maxRuleEntries {
		c.add("firewall", fmt.Sprintf("lists %d CIDRs, ports and names; the most is %d", entries, maxRuleEntries))
	} else if n := len(g.Names()); n > maxNames {
		c.add("firewall", fmt.Sprintf("has %d names; the most is %d", n, maxNames))
	}
}

func (c *checker) match(field string, m Match) {
	if m.Direction != "" && m.Direction != Inbound && m.Direction != Outbound {
		c.add(field+".direction", fmt.Sprintf("%q is not ingress or egress", m.Direction))
	}
	if m.Direction == Inbound && len(m.Destinations) > 0 {
		c.add(field+".destinations", "is for direction: egress, since ingress goes to the address itself; write that, or list the clients under sources")
	}
	if !m.Protocol.mayHavePorts() && len(m.Ports)+len(m.SourcePorts) > 0 {
		c.add(field+".protocol", "has no ports that Weir reads; remove those, or write tcp or udp")
	}
	if slices.ContainsFunc(slices.Concat(m.Sources, m.Destinations), func(p netip.Prefix) bool { return !p.IsValid() }) {
		c.add(field, "has a CIDR that is not one")
	}
}

// all yields each Limit with its path.
func (b Bandwidth) all() iter.Seq2[string, Limit] {
	return func(yield func(string, Limit) bool) {
		for i, more := 0, yield("bandwidth", b.Limit); more && i < min(len(b.Ranges), maxLimitRanges); i++ {
			more = yield(fmt.Sprintf("bandwidth.ranges[%d]", i), b.Ranges[i])
		}
	}
}

func (c *checker) bandwidth(b Bandwidth) {
	c.atMost("bandwidth.ranges", len(b.Ranges), maxLimitRanges)
	seen := make(map[netip.Prefix]bool)
	for field, l := range b.all() {
		for i, bits := range []int64{l.Ingress, l.Egress, l.Burst} {
			if bits != 0 && (bits < minBits || bits > maxBits) {
				c.add(field+[]string{".ingress", ".egress", ".burst"}[i], "is outside 8k-10T; a bare number counts megabits")
			}
		}
		switch ranged := len(seen) > 0; {
		case ranged && !l.CIDR.IsValid():
			c.add(field+".cidr", "is required")
		case seen[l.CIDR]:
			c.add(field+".cidr", fmt.Sprintf("%s is listed twice; merge the two", l.CIDR))
		case l.Ingress == 0 && l.Egress == 0 && (ranged || l.Burst != 0):
			c.add(field, "limits nothing; give ingress or egress")
		}
		seen[l.CIDR] = true
	}
}

// guardUse refuses what could have no effect on v, which must be its guard's first.
func (c *checker) guardUse(v VIP) {
	check := func(field string, m Match) {
		if m.Direction == Outbound && !v.HasEgress() {
			c.add(field+".direction", "is egress, and no flow leaves from this address; that needs an elastic address with floating or egress")
		}
		if !m.Protocol.mayHavePorts() && !v.IsElastic() {
			c.add(field+".protocol", "never reaches a VIP's backends; write tcp or udp")
		}
	}
	for i, r := range v.FlowPolicy.Firewall[:min(len(v.FlowPolicy.Firewall), maxRules)] {
		check(fmt.Sprintf("firewall[%d]", i), r.Match)
	}
	if l := v.FlowPolicy.FlowLog; l != nil {
		l.filters(check)
	}
}
