package migrate

import (
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

type pool struct {
	v1alpha1.AddressPool
	ranges   []netipx.IPRange
	withheld bool // nobody announced it, and so it is not printed
}

// newPool returns one that assigns nothing by itself.
func (o *object) newPool(name string) *pool {
	p := new(pool)
	p.TypeMeta, p.ObjectMeta = o.head("AddressPool", "", name)
	p.Spec.AutoAssign, o.pools = new(false), append(o.pools, p)
	return p
}

// sharedPool is newPool for one that several objects may cause.
func (o *object) sharedPool(name string) *pool {
	if i := slices.IndexFunc(o.pools, func(p *pool) bool { return p.Name == name }); i >= 0 && o.names["AddressPool "+name].group != metalGroup {
		return o.pools[i]
	}
	return o.newPool(name)
}

func (p *pool) has(addr netip.Addr) bool {
	return slices.ContainsFunc(p.ranges, func(r netipx.IPRange) bool { return r.Contains(addr) })
}

// admits knows only the name of a Namespace that is not in the input.
func (p *pool) admits(s *service) bool {
	set := labels.Set{corev1.LabelMetadataName: s.home()}
	for _, namespace := range s.context("", "Namespace") {
		if namespace.name == s.home() {
			set = labels.Merge(namespace.labels(), set)
		}
	}
	return p.Spec.NamespaceSelector == nil || matches(p.Spec.NamespaceSelector, set)
}

func (m *Import) poolOf(addr netip.Addr) *pool {
	if i := slices.IndexFunc(m.pools, func(p *pool) bool { return p.has(addr) }); i >= 0 {
		return m.pools[i]
	}
	return nil
}

func (p *pool) add(r netipx.IPRange) {
	text := r.String()
	if prefix, ok := r.Prefix(); ok {
		text = strings.TrimSuffix(prefix.String(), map[bool]string{true: "/32", false: "/128"}[prefix.Addr().Is4()])
	}
	p.ranges, p.Spec.Addresses = append(p.ranges, r), append(p.Spec.Addresses, v1alpha1.Addresses(text))
}

// adopt adds an address, unless some pool has it.
func (m *Import) adopt(p func() *pool, addr netip.Addr) {
	if m.poolOf(addr) == nil {
		p().add(netipx.IPRangeFrom(addr, addr))
	}
}

// addAll reads CIDRs, addresses, and ranges with a hyphen or two dots.
func (p *pool) addAll(f *field) {
	for _, item := range f.parts() {
		if prefix, err := netip.ParsePrefix(item.peek()); err == nil {
			p.add(netipx.RangeOfPrefix(prefix.Masked()))
		} else if r := parse(item, func(text string) (netipx.IPRange, error) {
			return model.ParseRange(strings.Replace(text, "..", "-", 1))
		}); r.IsValid() {
			p.add(r)
		}
	}
}

// inNamespaces selects none if it is given none.
func inNamespaces(names ...string) *metav1.LabelSelector {
	is := metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: names}
	if len(names) == 0 {
		is.Operator = metav1.LabelSelectorOpDoesNotExist
	}
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{is}}
}

// selector fails on a key that it does not know, since leaving that out would select more.
func (f *field) selector() *metav1.LabelSelector {
	s := &metav1.LabelSelector{MatchLabels: f.at("matchLabels").pairs()}
	for _, e := range f.at("matchExpressions").items() {
		next := metav1.LabelSelectorRequirement{Key: e.at("key").text(), Operator: metav1.LabelSelectorOperator(e.at("operator").oneOf("In", "NotIn", "Exists", "DoesNotExist"))}
		for _, v := range e.at("values").items() {
			next.Values = append(next.Values, v.text())
		}
		s.MatchExpressions = append(s.MatchExpressions, next)
	}
	if _, err := metav1.LabelSelectorAsSelector(s); err != nil {
		f.fail(printable(err.Error()))
	}
	for _, c := range f.children {
		if !strings.EqualFold(c.key, "matchLabels") && !strings.EqualFold(c.key, "matchExpressions") {
			c.fail("is not matchLabels or matchExpressions")
		}
	}
	return s
}

// selects reports whether any selector of a list does.
func (f *field) selects(set map[string]string) (found bool) {
	for _, item := range f.items() {
		found = matches(item.selector(), set) || found
	}
	return found
}

func matches(s *metav1.LabelSelector, set labels.Set) bool {
	selector, err := metav1.LabelSelectorAsSelector(s)
	return err == nil && selector.Matches(set)
}

// labelList reads a list of "key: value".
func (f *field) labelList() map[string]string {
	pairs := make(map[string]string)
	for _, item := range f.items() {
		key, value, ok := strings.Cut(item.text(), ":")
		if pairs[strings.TrimSpace(key)] = strings.TrimSpace(value); !ok {
			item.fail(`is not a label such as "app: web"`)
		}
	}
	return pairs
}
