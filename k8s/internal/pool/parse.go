package pool

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// Parse reads one pool. An invalid pool has an Err, and no addresses.
func Parse(object *v1alpha1.AddressPool) *Pool {
	s := object.Spec
	p := &Pool{
		Name:       object.Name,
		AutoAssign: ptr.Deref(s.AutoAssign, true),
		Instance:   spec.Word(s.KeepalivedInstance),
		avoidBuggy: s.AvoidBuggyIPs,
		ends:       make(map[netip.Addr]netip.Prefix),
	}
	p.Err = p.read(s)
	if p.Err != nil {
		p.set = netipx.IPSet{}
	}
	p.ranges = p.set.Ranges()
	p.Layer2 = p.Route.Never || spec.Word(s.Protocol) == "layer2"
	return p
}

// ParseAll puts first the pools that are meant for certain namespaces, and otherwise orders them by name.
func ParseAll(objects []*v1alpha1.AddressPool) []*Pool {
	var selective, general []*Pool
	for _, object := range objects {
		if p := Parse(object); p.namespaces != nil {
			selective = append(selective, p)
		} else {
			general = append(general, p)
		}
	}
	byName := func(a, b *Pool) int { return cmp.Compare(a.Name, b.Name) }
	slices.SortFunc(selective, byName)
	slices.SortFunc(general, byName)
	return append(selective, general...)
}

// No VIP may lie in these.
var unroutable = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("127.0.0.0/8"),
	netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("224.0.0.0/4"),
	netip.MustParsePrefix("255.255.255.255/32"),
	netip.MustParsePrefix("::/64"),
	netip.MustParsePrefix("fe80::/10"),
	netip.MustParsePrefix("ff00::/8"),
}

func (p *Pool) read(s v1alpha1.AddressPoolSpec) (err error) {
	if err := p.readAddresses(s); err != nil {
		return err
	}
	if s.BGP != nil {
		p.Route, err = readRoute(s.BGP)
		if err != nil {
			return err
		}
	}
	if s.NamespaceSelector != nil {
		p.namespaces, err = metav1.LabelSelectorAsSelector(s.NamespaceSelector)
		if err != nil {
			return fmt.Errorf("spec.namespaceSelector: %w", err)
		}
	}
	return nil
}

func (p *Pool) readAddresses(s v1alpha1.AddressPoolSpec) error {
	var b netipx.IPSetBuilder
	for i, text := range s.Addresses {
		r, err := model.ParseRange(string(text))
		if err != nil {
			return fmt.Errorf("spec.addresses[%d]: %q %w", i, text, err)
		}
		b.AddRange(r)
		prefix, isPrefix := r.Prefix()
		isCIDR := strings.Contains(string(text), "/")
		if isCIDR && r.From().Is4() && prefix.Bits() < 31 { // a /31 or /32 has no broadcast address
			p.ends[r.From()] = prefix
			p.ends[r.To()] = prefix
		}
		if isPrefix && r.From().Is6() && prefix.Bits() <= 64 {
			b.Remove(r.From()) // the subnet-router anycast address
		}
	}
	for i, text := range s.Exclude {
		r, err := model.ParseRange(string(text))
		if err != nil {
			return fmt.Errorf("spec.exclude[%d]: %q %w", i, text, err)
		}
		b.RemoveRange(r)
	}
	set, err := b.IPSet()
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(unroutable, set.OverlapsPrefix); i >= 0 {
		return fmt.Errorf("spec.addresses: addresses in %s cannot be forwarded; remove them", unroutable[i])
	}
	p.set = *set
	return nil
}

func readRoute(b *v1alpha1.PoolRoute) (model.RouteOptions, error) {
	var r spec.Reader
	route := model.RouteOptions{
		Never:       !ptr.Deref(b.Enabled, true),
		Communities: spec.List(&r, "bgp.communities", b.Communities, model.ParseCommunity),
		Peers:       r.Peers("bgp.peers", b.Peers),
	}
	return route, r.Err()
}
