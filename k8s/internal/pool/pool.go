// Package pool turns an AddressPool into a set of addresses, held as ranges, so
// that a /64 costs what a /24 does. It does not know which of them are taken.
package pool

import (
	"math/big"
	"net/netip"
	"reflect"
	"slices"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-lb/weir/ctrl/model"
)

// maxCount is where counts stop: the largest number that every JSON reader holds exactly.
const maxCount = 1<<53 - 1

// A Pool is a parsed AddressPool. It never changes.
type Pool struct {
	Name string
	// Err says why the pool is invalid. It then has no addresses.
	Err        error
	AutoAssign bool
	// Instance is the KeepalivedInstance that it names.
	Instance string
	Route    model.RouteOptions
	// Layer2 says that its addresses are on the appliances' link, in whatever subnet.
	Layer2 bool

	set        netipx.IPSet
	ranges     []netipx.IPRange
	ends       map[netip.Addr]netip.Prefix // the first and last addresses of its IPv4 CIDRs
	avoidBuggy bool
	namespaces labels.Selector // nil for all
}

// Admits reports whether a namespace with these labels may take addresses.
func (p *Pool) Admits(namespace labels.Set) bool {
	return p.namespaces == nil || p.namespaces.Matches(namespace)
}

// Contains reports whether p could give addr out.
func (p *Pool) Contains(addr netip.Addr) bool { return p.set.Contains(addr) && !p.skips(addr) }

func (p *Pool) skips(addr netip.Addr) bool {
	return p.avoidBuggy && addr.Is4() && (addr.As4()[3] == 0 || addr.As4()[3] == 255)
}

// EndedBy returns the IPv4 CIDR among p's entries whose first or last address is addr, if there is one.
func (p *Pool) EndedBy(addr netip.Addr) netip.Prefix { return p.ends[addr] }

// HasFamily reports whether p has any IPv6 addresses, or any IPv4 ones.
func (p *Pool) HasFamily(ipv6 bool) bool {
	return slices.ContainsFunc(p.ranges, func(r netipx.IPRange) bool { return r.From().Is6() == ipv6 })
}

// Overlaps reports whether the two have an address in common.
func (p *Pool) Overlaps(other *Pool) bool { return p.set.Overlaps(&other.set) }

// Touches reports whether p has an address on one of the links.
func (p *Pool) Touches(links []netip.Prefix) bool {
	return slices.ContainsFunc(links, p.set.OverlapsPrefix)
}

// Next returns the first address of a family that is free, going round from the one after last.
func (p *Pool) Next(ipv6 bool, last netip.Addr, free func(netip.Addr) bool) (netip.Addr, bool) {
	usable := func(addr netip.Addr) bool { return !p.skips(addr) && free(addr) }
	for _, r := range p.ranges {
		start := r.From()
		if !last.Less(start) {
			start = last.Next()
		}
		for addr := start; addr.Is6() == ipv6 && r.Contains(addr); addr = addr.Next() {
			if usable(addr) {
				return addr, true
			}
		}
	}
	for _, r := range p.ranges {
		for addr := r.From(); addr.Is6() == ipv6 && r.Contains(addr) && !last.Less(addr); addr = addr.Next() {
			if usable(addr) {
				return addr, true
			}
		}
	}
	return netip.Addr{}, false
}

// Ranges returns all that p has, in order.
func (p *Pool) Ranges() (ranges []model.Range) {
	for _, r := range p.ranges {
		ranges = append(ranges, model.Range{First: r.From(), Last: r.To(), Layer2: p.Layer2})
	}
	return ranges
}

// SNATAddr returns the last free address of a family that a host on one of the links could have. A pool never gives its
// only address for source NAT.
func (p *Pool) SNATAddr(ipv6 bool, links []netip.Prefix, free func(netip.Addr) bool) netip.Addr {
	var b netipx.IPSetBuilder
	for _, link := range links {
		if link.Addr().Is6() == ipv6 {
			b.AddPrefix(link)
		}
	}
	for _, link := range links {
		b.Remove(link.Addr())
		b.Remove(link.Masked().Addr())
		if last := netipx.PrefixLastIP(link); last.Is4() {
			b.Remove(last)
		} else if link.Bits() <= 64 {
			b.RemovePrefix(netip.PrefixFrom(last, 121)) // the anycast addresses of RFC 2526
		}
	}
	b.Intersect(&p.set)
	onLink, _ := b.IPSet() // it leaves out what is invalid
	for _, r := range slices.Backward(onLink.Ranges()) {
		for addr := r.To(); r.Contains(addr); addr = addr.Prev() {
			if p.skips(addr) || !free(addr) {
				continue
			}
			if _, more := p.Next(ipv6, netip.Addr{}, func(other netip.Addr) bool { return other != addr }); more {
				return addr
			}
		}
	}
	return netip.Addr{}
}

// Available returns how many addresses are left when so many are taken, up to maxCount.
func (p *Pool) Available(taken int64) int64 {
	number := func(addr netip.Addr) *big.Int { return new(big.Int).SetBytes(addr.AsSlice()) }
	left := big.NewInt(-taken)
	for _, r := range p.ranges {
		first := number(r.From())
		after := number(r.To().Next())
		left.Add(left, after)
		left.Sub(left, first)
		if p.avoidBuggy && r.From().Is4() {
			left.Sub(left, big.NewInt(buggyBelow(after.Int64())-buggyBelow(first.Int64())))
		}
	}
	if !left.IsInt64() {
		return maxCount
	}
	return min(left.Int64(), maxCount)
}

// buggyBelow counts the IPv4 addresses below n that end in .0 or .255.
func buggyBelow(n int64) int64 { return (n+255)/256 + n/256 }

// SameRoutes reports whether every address has the same BGP options under the one list of pools as under the other.
func SameRoutes(a, b []*Pool) bool {
	return reflect.DeepEqual(withRouteOptions(a), withRouteOptions(b))
}

func withRouteOptions(pools []*Pool) (list []*Pool) {
	for _, p := range pools {
		if !reflect.ValueOf(p.Route).IsZero() {
			list = append(list, p)
		}
	}
	return list
}
