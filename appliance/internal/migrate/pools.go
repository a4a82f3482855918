package migrate

import (
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-lb/weir/appliance/internal/manifest"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

type pool struct {
	v1alpha1.AddressPool
	ranges   []netipx.IPRange
	withheld bool // nothing announced it, and so it is not printed
}

// newPool returns a pool that assigns no address unless it is asked for.
func (m *Import) newPool(o *manifest.Object, name string) *pool {
	p := new(pool)
	p.TypeMeta, p.ObjectMeta = m.newManifest(o, "AddressPool", "", name)
	p.Spec.AutoAssign = new(false)
	m.pools = append(m.pools, p)
	return p
}

// sharedPool is newPool for a pool that several objects may cause. It never returns one of MetalLB's.
func (m *Import) sharedPool(o *manifest.Object, name string) *pool {
	i := slices.IndexFunc(m.pools, func(p *pool) bool { return p.Name == name })
	if i >= 0 && m.origins["AddressPool "+name].Group != metalGroup {
		return m.pools[i]
	}
	return m.newPool(o, name)
}

func (m *Import) inSomePool(addr netip.Addr) bool {
	return slices.ContainsFunc(m.pools, func(p *pool) bool { return p.contains(addr) })
}

func (p *pool) contains(addr netip.Addr) bool {
	return slices.ContainsFunc(p.ranges, func(r netipx.IPRange) bool { return r.Contains(addr) })
}

// admits reports whether p is for the Service's namespace. Of one that is not in the input, it knows only the name.
func (p *pool) admits(s *service) bool {
	set := labels.Set{corev1.LabelMetadataName: s.EffectiveNamespace()}
	for _, namespace := range s.namespaces() {
		set = labels.Merge(namespace.Labels(), set)
	}
	return p.Spec.NamespaceSelector == nil || matches(p.Spec.NamespaceSelector, set)
}

func (p *pool) addAddr(addr netip.Addr) { p.addRange(netipx.IPRangeFrom(addr, addr)) }

// addRange writes r as an address or a CIDR if it can.
func (p *pool) addRange(r netipx.IPRange) {
	text := r.String()
	if r.From() == r.To() {
		text = r.From().String()
	} else if prefix, ok := r.Prefix(); ok {
		text = prefix.String()
	}
	p.ranges = append(p.ranges, r)
	p.Spec.Addresses = append(p.Spec.Addresses, v1alpha1.Addresses(text))
}

func (p *pool) addRanges(list *manifest.Field) {
	for _, item := range list.Parts() {
		if r := manifest.Parse(item, parseRange); r.IsValid() {
			p.addRange(r)
		}
	}
}

// parseRange reads a CIDR, an address, or a range with a hyphen or two dots.
func parseRange(text string) (netipx.IPRange, error) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return netipx.RangeOfPrefix(prefix.Masked()), nil
	}
	return model.ParseRange(strings.Replace(text, "..", "-", 1))
}
