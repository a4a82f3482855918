// Package pool turns an AddressPool into a set of addresses, held as ranges, so
// that a /64 costs what a /24 does. It does not know which of them are taken.
package pool

import (
	"cmp"
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// MaxCount is where counts stop: the largest number that every JSON reader holds exactly.
const MaxCount = 1<<53 - 1

// A Pool never changes.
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

// Parse reads one pool.
func Parse(object *v1alpha1.AddressPool) *Pool {
	spec := object.Spec
	p := &Pool{Name: object.Name, AutoAssign: spec.AutoAssign == nil || *spec.AutoAssign, avoidBuggy: spec.AvoidBuggyIPs}
	p.Instance = strings.ToLower(strings.TrimSpace(spec.KeepalivedInstance))
	if p.Err = p.read(spec); p.Err != nil {
		p.set = netipx.IPSet{}
	}
	p.ranges = p.set.Ranges()
	p.Layer2 = p.Route.Never || strings.EqualFold(strings.TrimSpace(spec.Protocol), "layer2")
	return p
}

// ParseAll puts first the pools that are meant for certain namespaces, and orders the rest by name.
func ParseAll(objects []*v1alpha1.AddressPool) []*Pool {
	var pools []*Pool
	for _, object := range objects {
		pools = append(pools, Parse(object))
	}
	general := func(p *Pool) int { return map[bool]int{true: 1}[p.namespaces == nil] }
	slices.SortFunc(pools, func(a, b *Pool) int { return cmp.Or(general(a)-general(b), cmp.Compare(a.Name, b.Name)) })
	return pools
}

// No VIP may lie in these.
var unroutable = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("224.0.0.0/4"), netip.MustParsePrefix("255.255.255.255/32"),
	netip.MustParsePrefix("::/64"), netip.MustParsePrefix("fe80::/10"), netip.MustParsePrefix("ff00::/8"),
}

func (p *Pool) read(spec v1alpha1.AddressPoolSpec) error {
	var builder netipx.IPSetBuilder
	p.ends = make(map[netip.Addr]netip.Prefix)
	for i, text := range slices.Concat(spec.Addresses, spec.Exclude) {
		r, err := model.ParseRange(string(text))
		switch excluded := i >= len(spec.Addresses); {
		case err != nil && excluded:
			return fmt.Errorf("spec.exclude[%d]: %q %w", i-len(spec.Addresses), text, err)
		case err != nil:
			return fmt.Errorf("spec.addresses[%d]: %q %w", i, text, err)
		case excluded:
			builder.RemoveRange(r)
		default:
			builder.AddRange(r)
			// A /31 or /32 has no broadcast address.
			if prefix, _ := r.Prefix(); strings.Contains(string(text), "/") && r.From().Is4() && prefix.Bits() < 31 {
				p.ends[r.From()], p.ends[r.To()] = prefix, prefix
			}
			// The routers of an IPv6 subnet answer for its first address.
			if prefix, ok := r.Prefix(); ok && r.From().Is6() && prefix.Bits() <= 64 {
				builder.Remove(r.From())
			}
		}
	}
	set, err := builder.IPSet()
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(unroutable, set.OverlapsPrefix); i >= 0 {
		return fmt.Errorf("spec.addresses: addresses in %s cannot be forwarded; remove them", unroutable[i])
	}
	if p.set = *set; spec.BGP != nil {
		if p.Route, err = readRoute(spec.BGP); err != nil {
			return err
		}
	}
	if spec.NamespaceSelector != nil {
		if p.namespaces, err = metav1.LabelSelectorAsSelector(spec.NamespaceSelector); err != nil {
			return fmt.Errorf("spec.namespaceSelector: %w", err)
		}
	}
	return nil
}

func readRoute(b *v1alpha1.PoolRoute) (model.RouteOptions, error) {
	var r spec.Reader
	route := model.RouteOptions{Never: b.Enabled != nil && !*b.Enabled, Communities: spec.List(&r, "bgp.communities", b.Communities, model.ParseCommunity), Peers: r.Peers("bgp.peers", b.Peers)}
	return route, r.Err()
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
	for _, wrapped := range []bool{false, true} {
		for _, r := range p.ranges {
			addr := r.From()
			if !wrapped && !last.Less(addr) {
				addr = last.Next()
			}
			for ; addr.Is6() == ipv6 && r.Contains(addr) && (!wrapped || !last.Less(addr)); addr = addr.Next() {
				if !p.skips(addr) && free(addr) {
					return addr, true
				}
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

// SNATAddr returns the last free address of a family that a host on one of the links could have. A pool never spares its only one.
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
			b.RemovePrefix(netip.PrefixFrom(last, 121)) // RFC 2526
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

// Available returns how many addresses are left when so many are taken, up to MaxCount.
func (p *Pool) Available(taken int64) int64 {
	number := func(addr netip.Addr) *big.Int { return new(big.Int).SetBytes(addr.AsSlice()) }
	left := big.NewInt(-taken)
	for _, r := range p.ranges {
		first, after := number(r.From()), number(r.To().Next())
		left.Add(left, after).Sub(left, first)
		if p.avoidBuggy && r.From().Is4() {
			below := func(n int64) int64 { return (n+255)/256 + n/256 } // those that end in .0, and in .255
			left.Sub(left, big.NewInt(below(after.Int64())-below(first.Int64())))
		}
	}
	if !left.IsInt64() {
		return MaxCount
	}
	return min(left.Int64(), MaxCount)
}

// SameRoutes reports whether no address could have another route in the one list than in the other.
func SameRoutes(a, b []*Pool) bool {
	plain := func(p *Pool) bool { return reflect.ValueOf(p.Route).IsZero() }
	return slices.EqualFunc(slices.DeleteFunc(slices.Clone(a), plain), slices.DeleteFunc(slices.Clone(b), plain), func(a, b *Pool) bool { return reflect.DeepEqual(a, b) })
}
