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
	// Protocol is zero for all or, beside ports, for TCP and UDP. ICMP also stands for ICMPv6.
	Protocol              uint8
	Sources, Destinations []netip.Prefix
	SourcePorts, Ports    []PortRange
}

// A PortRange includes both its ends.
type PortRange struct{ First, Last uint16 }

// A Firewall never changes. A nil one allows all.
type Firewall struct {
	trees [2][2]*node // by direction, and then by family
	ruled [2]bool     // by direction
	allow []bool      // by rule
}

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
		f.ruled[direction], f.allow = true, append(f.allow, r.Allow)
		for family, list := range boxes[direction] {
			boxes[direction][family] = append(list, r.region(family == 1).boxes(i)...)
		}
	}
	for direction := range boxes {
		for family, list := range boxes[direction] {
			f.trees[direction][family] = grow(list, 0)
		}
	}
	return f
}

// Allows follows the first rule that matches. If none does, it allows only a direction that has no rules.
func (f *Firewall) Allows(t *packet.Tuple, outbound bool) bool {
	return f == nil || !f.ruled[index(outbound)] || f.judge(t, outbound)
}

func (f *Firewall) judge(t *packet.Tuple, outbound bool) bool {
	first := f.first(t, outbound)
	return first < len(f.allow) && f.allow[first]
}

// Match returns the first rule that matches, counted from one, or zero. It also reports whether the direction has any rules.
func (f *Firewall) Match(t *packet.Tuple, outbound bool) (rule int, ruled bool) {
	if f == nil || !f.ruled[index(outbound)] {
		return 0, false
	}
	return (f.first(t, outbound) + 1) % (len(f.allow) + 1), true
}

func (f *Firewall) first(t *packet.Tuple, outbound bool) int {
	src, dst := t.Src(), t.Dst()
	p := point{cidr.Of(src), cidr.Of(dst), small(t.Protocol()), small(src.Port()), small(dst.Port())}
	return f.trees[index(outbound)][index(t.IPv6())].search(&p, len(f.allow))
}

func small[N uint8 | uint16](n N) cidr.Number { return cidr.Number{Hi: uint64(n)} }

var everything = interval{last: cidr.Number{Hi: 1<<64 - 1, Lo: 1<<64 - 1}}

// region has its sets in the order of a point.
func (r *Rule) region(ipv6 bool) *region {
	protocols := []interval{everything}
	switch one := func(n uint8) interval { return interval{small(n), small(n)} }; {
	case r.Protocol == packet.ICMP && ipv6:
		protocols = []interval{one(packet.ICMPv6)}
	case r.Protocol != 0:
		protocols = []interval{one(r.Protocol)}
	case r.SourcePorts != nil || r.Ports != nil:
		protocols = []interval{one(packet.TCP), one(packet.UDP)}
	}
	addresses := func(p netip.Prefix) (interval, bool) {
		first, last := cidr.Bounds(p)
		return interval{first, last}, p.Addr().Is6() == ipv6
	}
	ports := func(r PortRange) (interval, bool) { return interval{small(r.First), small(r.Last)}, true }
	return &region{setOf(r.Sources, addresses), setOf(r.Destinations, addresses), protocols, setOf(r.SourcePorts, ports), setOf(r.Ports, ports)}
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
