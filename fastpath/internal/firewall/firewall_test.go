package firewall

import (
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

type flow struct {
	outbound bool
	protocol uint8
	from, to netip.AddrPort
}

// slowly is the manual, word for word.
func slowly(rules []Rule, f flow) bool {
	within := func(list []netip.Prefix, a netip.AddrPort) bool {
		return list == nil || slices.ContainsFunc(list, func(p netip.Prefix) bool { return p.Contains(a.Addr()) })
	}
	among := func(list []PortRange, a netip.AddrPort) bool {
		hasPorts := f.protocol == packet.TCP || f.protocol == packet.UDP
		has := func(r PortRange) bool { return r.First <= a.Port() && a.Port() <= r.Last }
		return list == nil || hasPorts && slices.ContainsFunc(list, has)
	}
	closed := false
	for _, r := range rules {
		if r.Outbound != f.outbound {
			continue
		}
		closed = true
		if r.Protocol == packet.ICMP && f.from.Addr().Is6() {
			r.Protocol = packet.ICMPv6
		}
		from := within(r.Sources, f.from) && among(r.SourcePorts, f.from)
		to := within(r.Destinations, f.to) && among(r.Ports, f.to)
		if (r.Protocol == 0 || r.Protocol == f.protocol) && from && to {
			return r.Allow
		}
	}
	return !closed
}

// Few values, so that rules overlap and flows fall on their edges.
func addrs(size int) *rapid.Generator[netip.Addr] {
	return rapid.Custom(func(t *rapid.T) netip.Addr {
		b := make([]byte, size)
		for _, i := range []int{0, size/2 - 1, size / 2, size - 1} {
			b[i] = rapid.SampledFrom([]byte{0, 1, 0x80, 0xff}).Draw(t, "byte")
		}
		a, _ := netip.AddrFromSlice(b)
		return a
	})
}

var (
	sizes    = rapid.SampledFrom([]int{4, 16})
	ports    = rapid.SampledFrom([]uint16{1, 2, 79, 80, 81, 256, 65534, 65535})
	prefixes = rapid.Custom(func(t *rapid.T) netip.Prefix {
		a := addrs(sizes.Draw(t, "size")).Draw(t, "addr")
		return netip.PrefixFrom(a, rapid.IntRange(0, a.BitLen()).Draw(t, "bits")).Masked()
	})
	ranges = rapid.Custom(func(t *rapid.T) PortRange {
		a, b := ports.Draw(t, "a"), ports.Draw(t, "b")
		return PortRange{min(a, b), max(a, b)}
	})
)

func maybe[E any](t *rapid.T, g *rapid.Generator[E]) []E {
	if rapid.IntRange(0, 2).Draw(t, "all") == 0 {
		return nil
	}
	return append([]E{}, rapid.SliceOfN(g, 0, 4).Draw(t, "list")...)
}

func TestAgreesWithASlowModel(t *testing.T) {
	rule := rapid.Custom(func(t *rapid.T) Rule {
		r := Rule{
			Allow:        rapid.Bool().Draw(t, "allow"),
			Outbound:     rapid.Bool().Draw(t, "outbound"),
			Sources:      maybe(t, prefixes),
			Destinations: maybe(t, prefixes),
			Protocol:     rapid.SampledFrom([]uint8{0, packet.TCP, packet.UDP, packet.ICMP, 47}).Draw(t, "protocol"),
		}
		if r.Protocol != packet.ICMP && r.Protocol != 47 {
			r.SourcePorts, r.Ports = maybe(t, ranges), maybe(t, ranges)
		}
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.SampledFrom([]int{0, 1, 3, 30, 300}).Draw(t, "rules")
		rules := rapid.SliceOfN(rule, n, n).Draw(t, "rules")
		wall := New(rules)
		for range 200 {
			family := addrs(sizes.Draw(t, "size"))
			end := func() netip.AddrPort { return netip.AddrPortFrom(family.Draw(t, "addr"), ports.Draw(t, "port")) }
			protocols := rapid.SampledFrom([]uint8{packet.TCP, packet.UDP, packet.ICMP, packet.ICMPv6, packet.GRE})
			f := flow{rapid.Bool().Draw(t, "outbound"), protocols.Draw(t, "protocol"), end(), end()}
			var tuple packet.Tuple
			tuple.Set(packet.NewEndpoint(f.protocol, f.from), packet.NewEndpoint(f.protocol, f.to))
			if got := wall.Allows(&tuple, f.outbound); got != slowly(rules, f) {
				t.Fatalf("%+v: got %v", f, got)
			}
		}
	})
}
