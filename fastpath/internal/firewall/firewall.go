// Package firewall finds the first of many rules that a flow matches. It knows nothing of whose they are.
package firewall

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/cidr"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A Rule matches a flow by its first packet. Of its lists, a nil one matches all, and an empty one nothing.
type Rule struct {
	Allow    bool
	Outbound bool
	// Protocol is zero for all or, beside ports, for all that have ports. ICMP also stands for ICMPv6.
	Protocol              uint8
	Sources, Destinations []netip.Prefix
	SourcePorts, Ports    []PortRange
}

// A PortRange includes both its ends.
type PortRange struct{ First, Last uint16 }

// A Firewall never changes. A nil one allows all.
type Firewall struct {
	trees    [2][2]*node // by direction, and then by family
	hasRules [2]bool     // by direction
	allow    []bool      // by rule
}

// index returns 1 for true.
func index(b bool) int {
	if b {
		return 1
	}
	return 0
}

// New returns nil for no rules.
func New(rules []Rule) *Firewall {
	if len(rules) == 0 {
		return nil
	}
	f := new(Firewall)
	var boxes [2][2][]*box
	for i, r := range rules {
		direction := index(r.Outbound)
		f.hasRules[direction] = true
		f.allow = append(f.allow, r.Allow)
		for family, list := range boxes[direction] {
			boxes[direction][family] = append(list, r.region(family == 1).boxes(i)...)
		}
	}
	for direction := range boxes {
		for family, list := range boxes[direction] {
			f.trees[direction][family] = build(list, 0)
		}
	}
	return f
}

// Allows follows the first rule that matches. If none does, it allows only a direction that has no rules.
func (f *Firewall) Allows(t *packet.Tuple, outbound bool) bool {
	return f == nil || !f.hasRules[index(outbound)] || f.firstAllows(t, outbound)
}

func (f *Firewall) firstAllows(t *packet.Tuple, outbound bool) bool {
	first := f.first(t, outbound)
	return first < len(f.allow) && f.allow[first]
}

// Match returns the first rule that matches, counted from one, or zero.
// It also reports whether the direction has any rules.
func (f *Firewall) Match(t *packet.Tuple, outbound bool) (rule int, hasRules bool) {
	if f == nil || !f.hasRules[index(outbound)] {
		return 0, false
	}
	if first := f.first(t, outbound); first < len(f.allow) {
		return first + 1, true
	}
	return 0, true
}

// first returns the earliest rule that matches, or the number of rules.
func (f *Firewall) first(t *packet.Tuple, outbound bool) int {
	src, dst := t.Src(), t.Dst()
	p := point{cidr.Of(src), cidr.Of(dst), small(t.Protocol()), small(src.Port()), small(dst.Port())}
	return f.trees[index(outbound)][index(t.IPv6())].search(&p, len(f.allow))
}

func small[N uint8 | uint16](n N) cidr.Number { return cidr.Number{Hi: uint64(n)} }

var everything = interval{last: cidr.Number{Hi: 1<<64 - 1, Lo: 1<<64 - 1}}

func protocolInterval(protocol uint8) interval { return interval{small(protocol), small(protocol)} }

var protocolsWithPorts = func() (set []interval) {
	for n := range 256 {
		if packet.TraitsOf(uint8(n)).Ports {
			set = append(set, protocolInterval(uint8(n)))
		}
	}
	return set
}()

func (r *Rule) protocols(ipv6 bool) []interval {
	switch {
	case r.Protocol == packet.ICMP && ipv6:
		return []interval{protocolInterval(packet.ICMPv6)}
	case r.Protocol != 0:
		return []interval{protocolInterval(r.Protocol)}
	case r.SourcePorts != nil || r.Ports != nil:
		return protocolsWithPorts
	}
	return []interval{everything}
}

// region returns the flows of one family that r matches.
func (r *Rule) region(ipv6 bool) *region {
	addresses := func(p netip.Prefix) (interval, bool) {
		first, last := cidr.Bounds(p)
		return interval{first, last}, p.Addr().Is6() == ipv6
	}
	ports := func(r PortRange) (interval, bool) { return interval{small(r.First), small(r.Last)}, true }
	return &region{ // in the order of a point
		setOf(r.Sources, addresses),
		setOf(r.Destinations, addresses),
		r.protocols(ipv6),
		setOf(r.SourcePorts, ports),
		setOf(r.Ports, ports),
	}
}

// setOf returns intervals that are in order and apart.
func setOf[E netip.Prefix | PortRange](list []E, convert func(E) (interval, bool)) (set []interval) {
	if list == nil {
		return []interval{everything}
	}
	var all []interval
	for _, element := range list {
		if next, ok := convert(element); ok {
			all = append(all, next)
		}
	}
	slices.SortFunc(all, func(a, b interval) int { return compare(a.first, b.first) })
	for _, next := range all {
		if n := len(set) - 1; n < 0 || set[n].last.Less(next.first) {
			set = append(set, next)
		} else if set[n].last.Less(next.last) {
			set[n].last = next.last
		}
	}
	return set
}
