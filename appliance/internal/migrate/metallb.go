package migrate

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

const metalGroup = "metallb.io"

func (m *Import) metalLB() {
	peers, aliases := m.metalPeers(), make(map[string]string)
	for _, o := range m.all(metalGroup, "Community") {
		for _, c := range o.spec("communities").items() {
			aliases[c.at("name").required().text()] = c.at("value").required().text()
		}
	}
	bgp, l2 := m.all(metalGroup, "BGPAdvertisement"), m.all(metalGroup, "L2Advertisement")
	for _, ad := range bgp {
		for key, usual := range map[string]int64{"aggregationLength": 32, "aggregationLengthV6": 128} {
			if length := ad.spec(key); length.number(0, usual) != usual && length.exists() {
				length.note("each address is announced by itself; for a wider route, set bgp.aggregates in the file")
			}
		}
	}
	m.metalServices()
	pools := m.all(metalGroup, "IPAddressPool")
	for _, o := range pools {
		p := o.newPool(o.name)
		p.addAll(o.spec("addresses").required())
		p.Spec.AutoAssign, p.Spec.AvoidBuggyIPs = new(!o.spec("autoAssign").off()), o.spec("avoidBuggyIPs").flag()
		allocate(p, o.spec("serviceAllocation"))

		routed, linked := covering(bgp, o), covering(l2, o)
		switch {
		case len(bgp)+len(l2) == 0:
			o.root.advise("the input has no advertisement; Weir announces a pool without one, on its link and to all peers")
		case len(routed)+len(linked) == 0:
			p.withheld = true
			o.root.note("no advertisement that is carried over has this pool, and Weir would announce it, so it is left out")
		default:
			p.Spec.BGP = poolRoute(routed, peers, aliases)
			if len(linked) > 0 && (p.Spec.BGP == nil || p.Spec.BGP.Enabled == nil) { // one that is kept from BGP is so anyway
				p.Spec.Protocol = "layer2"
			}
		}
	}
	for _, ad := range slices.Concat(bgp, l2) {
		for _, name := range ad.spec("ipAddressPools").items() {
			name.named(pools, "it is not limited by this advertisement")
		}
	}
	loseUnused(slices.Concat(bgp, l2), "applies to no pool of the input")
}

func allocate(p *pool, f *field) {
	selectors := f.at("namespaceSelectors").items()
	if names := f.at("namespaces").words(); len(names) > 0 {
		p.Spec.NamespaceSelector = inNamespaces(names...)
	} else if len(selectors) > 0 {
		p.Spec.NamespaceSelector, selectors = selectors[0].selector(), selectors[1:]
	}
	for _, other := range selectors {
		other.note("a pool of Weir's has one selector, so the namespaces of this one get no address")
	}
	chosen := f.at("serviceSelectors")
	if len(chosen.items()) == 0 {
		return
	}
	var namespaces []string
	for _, s := range f.services {
		mayHave := len(s.addrs()) == 0 || slices.ContainsFunc(s.addrs(), p.has)
		if !chosen.selects(s.labels()) || !mayHave || len(s.given()) == 0 && !p.admits(s) {
			continue
		}
		if namespaces = append(namespaces, s.home()); *p.Spec.AutoAssign && len(s.addrs()) == 0 && s.added[v1alpha1.AnnotationPool] == "" {
			s.annotate(v1alpha1.AnnotationPool, p.Name)
		}
	}
	p.Spec.AutoAssign, p.Spec.NamespaceSelector = new(false), inNamespaces(slices.Compact(slices.Sorted(slices.Values(namespaces)))...)
	chosen.note("Weir does not choose a pool by a Service's labels, so this one is for the namespaces of the input's Services that match, and a Service must name it")
}

// covering returns the advertisements that apply to all of a pool.
func covering(ads []*object, pool *object) (list []*object) {
	for _, ad := range ads {
		names, selectors, services := ad.spec("ipAddressPools").words(), ad.spec("ipAddressPoolSelectors"), ad.spec("serviceSelectors")
		switch selected := selectors.selects(pool.labels()); {
		case len(services.items()) > 0:
			services.note("Weir announces all of a pool or none, so this advertisement is left out")
			ad.spec().read, ad.used = true, true
		case selected || slices.Contains(names, pool.name) || len(names)+len(selectors.items()) == 0:
			list, ad.used = append(list, ad), true
		}
	}
	return list
}

// poolRoute returns nil for a pool that goes to all peers, with no community.
func poolRoute(ads []*object, peers map[string]v1alpha1.IP, aliases map[string]string) *v1alpha1.PoolRoute {
	var (
		route    v1alpha1.PoolRoute
		everyone bool
	)
	for _, ad := range ads {
		everyone = everyone || len(ad.spec("peers").items()) == 0
		for _, name := range ad.spec("peers").items() {
			if addr, known := peers[name.word()]; known {
				route.Peers = append(route.Peers, addr)
			} else {
				name.note("no such peer is carried over, so it is not sent the routes")
			}
		}
		for _, c := range ad.spec("communities").items() {
			community := parse(c, func(text string) (model.Community, error) {
				community, err := model.ParseCommunity(strings.TrimPrefix(cmp.Or(aliases[text], text), "large:"))
				if err != nil {
					err = fmt.Errorf("is no alias of a Community in the input, and %w", err)
				}
				return community, err
			})
			route.Communities = append(route.Communities, community.String())
			if slices.ContainsFunc(ads, func(other *object) bool { return !slices.Equal(other.spec("peers").words(), ad.spec("peers").words()) }) {
				c.note("a route of Weir's has the same communities for all its peers, so those of the pool's other advertisements get this one too")
			}
		}
	}
	route.Peers, route.Communities = slices.Compact(slices.Sorted(slices.Values(route.Peers))), slices.Compact(slices.Sorted(slices.Values(route.Communities)))
	switch {
	case everyone && len(route.Communities) == 0:
		return nil
	case everyone:
		route.Peers = nil
	case len(route.Peers) == 0:
		return &v1alpha1.PoolRoute{Enabled: new(false)}
	}
	return &route
}

func (m *Import) metalServices() {
	keys := make(map[*service]*field)
	for _, s := range m.services {
		for _, a := range s.root.at("metadata", "annotations").children {
			switch prefix, key, _ := strings.Cut(strings.ToLower(a.key), "/"); {
			case prefix != metalGroup && prefix != "metallb.universe.tf", key == "ip-allocated-from-pool":
			case key == "address-pool":
				s.annotate(v1alpha1.AnnotationPool, a.word())
			case key == "loadbalancerips":
				s.pins = a.addrs()
			case key == "allow-shared-ip":
				keys[s] = a
			default:
				a.note("Weir has no such annotation")
			}
		}
	}
	m.share(keys)
}

// share adds an address to each key. To MetalLB a key permits sharing, and to Weir it demands it.
func (m *Import) share(keys map[*service]*field) {
	// Those that have both families go first, and so join the Services that have one of either.
	sharers := slices.DeleteFunc(slices.Clone(m.services), func(s *service) bool { return keys[s] == nil })
	slices.SortStableFunc(sharers, func(a, b *service) int { return len(b.addrs()) - len(a.addrs()) })
	firsts := make(map[netip.Addr]*service)
	for _, s := range sharers {
		key, first := keys[s], s
		for _, addr := range s.addrs() {
			first = cmp.Or(firsts[addr], first)
		}
		for _, addr := range s.addrs() {
			firsts[addr] = first
		}
		if len(s.addrs()) == 0 {
			s.annotate(v1alpha1.AnnotationSharedVIP, key.text())
			continue
		}
		s.annotate(v1alpha1.AnnotationSharedVIP, key.text()+"@"+slices.MinFunc(first.addrs(), netip.Addr.Compare).String())
		if first.home() != s.home() {
			key.note(fmt.Sprintf("Weir shares an address only within a namespace, so either this or %s must have another", first.object))
		}
	}
}
