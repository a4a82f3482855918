package model

import (
	"fmt"
	"iter"
	"net/netip"
	"slices"
)

// Validate returns every problem that p would have as the policy of a VIP in a mode.
func (p *FlowPolicy) Validate(mode Mode) []Problem {
	c := newChecker()
	v := VIP{Mode: mode, FlowPolicy: p}
	c.policy(v)
	c.policyUse(v)
	return c.problems
}

// policy checks v's FlowPolicy against its mode. The rest is checked once, however many VIPs share the policy.
func (c *checker) policy(v VIP) {
	p := v.FlowPolicy
	if p == nil {
		return
	}
	for field, l := range p.Bandwidth.all() {
		if l.Egress != 0 && v.Mode.IsDSR() {
			c.addf(field+".egress", "cannot be limited under %s, since replies do not pass here; "+
				"remove it, or use fullnat", v.Mode)
		}
	}
	if p == c.lastPolicy {
		return
	}
	c.lastPolicy = p
	c.firewall(p)
	c.bandwidth(p.Bandwidth)
	if p.FlowLog != nil {
		c.flowLog(p.FlowLog)
	}
}

func (c *checker) flowLog(l *FlowLog) {
	c.upTo("flowLog.rateLimit.recordsPerSecond", l.PerSecond, maxLogRate)
	c.upTo("flowLog.rateLimit.burst", l.Burst, maxLogBurst)
	fits := c.atMost("flowLog.include", len(l.Include), maxLogFilters)
	if !fits {
		return
	}
	fits = c.atMost("flowLog.exclude", len(l.Exclude), maxLogFilters)
	if !fits {
		return
	}
	l.filters(c.match)
}

func (l *FlowLog) filters(f func(field string, m Match)) {
	for i, m := range l.Include {
		f(fmt.Sprintf("flowLog.include[%d]", i), m)
	}
	for i, m := range l.Exclude {
		f(fmt.Sprintf("flowLog.exclude[%d]", i), m)
	}
}

func (c *checker) firewall(p *FlowPolicy) {
	fits := c.atMost("firewall", len(p.Firewall), maxRules)
	if !fits {
		return
	}
	entries := 0
	for i, r := range p.Firewall {
		field := fmt.Sprintf("firewall[%d]", i)
		c.match(field, r.Match)
		if r.Direction == "" {
			c.add(field+".direction", "is required")
		}
		entries += len(r.Sources) + len(r.Destinations) + len(r.SourcePorts) + len(r.Ports) + len(r.Names)
	}
	if entries > maxRuleEntries {
		c.addf("firewall", "lists %d CIDRs, ports and names; the most is %d", entries, maxRuleEntries)
	} else if n := len(p.Names()); n > maxNames {
		c.addf("firewall", "has %d names; the most is %d", n, maxNames)
	}
}

func (c *checker) match(field string, m Match) {
	if m.Direction != "" && m.Direction != Inbound && m.Direction != Outbound {
		c.addf(field+".direction", "%q is not ingress or egress", m.Direction)
	}
	if m.Direction == Inbound && len(m.Destinations) > 0 {
		c.add(field+".destinations", "is for direction: egress, since ingress goes to the address itself; "+
			"write that, or list the clients under sources")

	}
	if !m.Protocol.mayHavePorts() && len(m.Ports)+len(m.SourcePorts) > 0 {
		c.add(field+".protocol", "has no ports that Weir reads; remove those, or write tcp or udp")
	}
	if slices.ContainsFunc(slices.Concat(m.Sources, m.Destinations), isInvalid) {
		c.add(field, "has a CIDR that is not one")
	}
}

// all yields each Limit with its path.
func (b Bandwidth) all() iter.Seq2[string, Limit] {
	return func(yield func(string, Limit) bool) {
		if !yield("bandwidth", b.Limit) {
			return
		}
		for i, l := range capped(b.Ranges, maxLimitRanges) {
			if !yield(fmt.Sprintf("bandwidth.ranges[%d]", i), l) {
				return
			}
		}
	}
}

func (c *checker) bandwidth(b Bandwidth) {
	c.atMost("bandwidth.ranges", len(b.Ranges), maxLimitRanges)
	seen := make(map[netip.Prefix]bool)
	for field, l := range b.all() {
		c.bits(field+".ingress", l.Ingress)
		c.bits(field+".egress", l.Egress)
		c.bits(field+".burst", l.Burst)
		isRange := len(seen) > 0 // the overall limit comes first
		switch {
		case isRange && !l.CIDR.IsValid():
			c.add(field+".cidr", "is required")
		case seen[l.CIDR]:
			c.addf(field+".cidr", "%s is listed twice; merge the two", l.CIDR)
		case l.Ingress == 0 && l.Egress == 0 && (isRange || l.Burst != 0):
			c.add(field, "limits nothing; give ingress or egress")
		}
		seen[l.CIDR] = true
	}
}

func (c *checker) bits(field string, n int64) {
	if n != 0 && (n < minBits || n > maxBits) {
		c.add(field, "is outside 8k-10T; a bare number counts megabits")
	}
}

// policyUse refuses the rules that could have no effect on v, which must be the first VIP with its policy.
func (c *checker) policyUse(v VIP) {
	check := func(field string, m Match) {
		if m.Direction == Outbound && !v.HasEgress() {
			c.add(field+".direction", "is egress, and no flow leaves from this address; "+
				"that needs an elastic address with floating or egress")
		}
		if !m.Protocol.mayHavePorts() && !v.IsElastic() {
			c.add(field+".protocol", "never reaches a VIP's backends; write tcp or udp")
		}
	}
	for i, r := range capped(v.FlowPolicy.Firewall, maxRules) {
		check(fmt.Sprintf("firewall[%d]", i), r.Match)
	}
	if l := v.FlowPolicy.FlowLog; l != nil {
		l.filters(check)
	}
}
