package migrate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weir-lb/weir/appliance/internal/manifest"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

const metalGroup = "metallb.io"

// advertisements holds all that says how MetalLB's pools are announced.
type advertisements struct {
	bgp, l2 []*manifest.Object
	peers   map[string]v1alpha1.IP // by name
	aliases map[string]string      // of communities
}

func (m *Import) convertMetalLB() {
	ads := advertisements{
		peers:   m.convertMetalPeers(),
		aliases: m.communityAliases(),
		bgp:     m.Take(metalGroup, "BGPAdvertisement"),
		l2:      m.Take(metalGroup, "L2Advertisement"),
	}
	for _, ad := range ads.bgp {
		checkAggregation(ad.Spec("aggregationLength"), 32)
		checkAggregation(ad.Spec("aggregationLengthV6"), 128)
	}
	m.convertMetalAnnotations()
	pools := m.Take(metalGroup, "IPAddressPool")
	for _, o := range pools {
		p := m.newPool(o, o.Name)
		p.addRanges(o.Spec("addresses").Required())
		p.Spec.AutoAssign = new(o.Spec("autoAssign").BooleanOrTrue())
		p.Spec.AvoidBuggyIPs = o.Spec("avoidBuggyIPs").Boolean()
		p.limitToNamespaces(o.Spec("serviceAllocation"))
		p.limitToServices(o.Spec("serviceAllocation", "serviceSelectors"), m.services)
		ads.applyTo(p, o)
	}
	all := slices.Concat(ads.bgp, ads.l2)
	for _, ad := range all {
		for _, name := range ad.Spec("ipAddressPools").Items() {
			name.Resolve(pools, "it is not limited by this advertisement")
		}
	}
	loseUnused(all, "applies to no pool of the input")
}

func (m *Import) communityAliases() map[string]string {
	aliases := make(map[string]string)
	for _, o := range m.Take(metalGroup, "Community") {
		for _, c := range o.Spec("communities").Items() {
			aliases[c.At("name").Required().Text()] = c.At("value").Required().Text()
		}
	}
	return aliases
}

func checkAggregation(f *manifest.Field, hostLength int64) {
	length := f.Number(0, hostLength)
	if f.Exists() && length != hostLength {
		f.Lose("each address is announced by itself; for a wider route, set bgp.aggregates in the file")
	}
}

func (p *pool) limitToNamespaces(allocation *manifest.Field) {
	selectors := allocation.At("namespaceSelectors").Items()
	if names := allocation.At("namespaces").Words(); len(names) > 0 {
		p.Spec.NamespaceSelector = inNamespaces(names...)
	} else if len(selectors) > 0 {
		p.Spec.NamespaceSelector = selectors[0].Selector()
		selectors = selectors[1:]
	}
	for _, other := range selectors {
		other.Lose("a pool of Weir's has one selector, so the namespaces of this one get no address")
	}
}

// limitToServices comes as close as it can to selecting Services by label, which a pool of Weir's cannot do.
func (p *pool) limitToServices(f *manifest.Field, services []*service) {
	if len(f.Items()) == 0 {
		return
	}
	selectors := f.Selectors()
	var namespaces []string
	for _, s := range services {
		if !anyMatches(selectors, s.Labels()) || !p.mayServe(s) {
			continue
		}
		namespaces = append(namespaces, s.EffectiveNamespace())
		if *p.Spec.AutoAssign && len(s.addrs()) == 0 && s.added[v1alpha1.AnnotationPool] == "" {
			s.annotate(v1alpha1.AnnotationPool, p.Name)
		}
	}
	p.Spec.AutoAssign = new(false)
	p.Spec.NamespaceSelector = inNamespaces(sortedSet(namespaces)...)
	f.Lose("Weir does not choose a pool by a Service's labels, " +
		"so this one is for the namespaces of the input's Services that match, and a Service must name it")
}

// mayServe reports whether the Service has an address from p, or could get one.
func (p *pool) mayServe(s *service) bool {
	if len(s.addrs()) > 0 && !slices.ContainsFunc(s.addrs(), p.contains) {
		return false
	}
	return len(s.assigned()) > 0 || p.admits(s)
}

// applyTo has p announced as the IPAddressPool was.
func (a advertisements) applyTo(p *pool, from *manifest.Object) {
	bgp := advertising(from, a.bgp)
	l2 := advertising(from, a.l2)
	switch {
	case len(a.bgp)+len(a.l2) == 0:
		from.Root.Advise("the input has no advertisement; Weir announces a pool without one, on its link and to all peers")
	case len(bgp)+len(l2) == 0:
		p.withheld = true
		from.Root.Lose("no advertisement that is carried over has this pool, and Weir would announce it, so it is left out")
	default:
		p.Spec.BGP = a.route(bgp)
		bgpOff := p.Spec.BGP != nil && p.Spec.BGP.Enabled != nil // which implies layer 2
		if len(l2) > 0 && !bgpOff {
			p.Spec.Protocol = "layer2"
		}
	}
}

// advertising returns those of the advertisements that apply to all of a pool.
func advertising(pool *manifest.Object, ads []*manifest.Object) (list []*manifest.Object) {
	for _, ad := range ads {
		names := ad.Spec("ipAddressPools").Words()
		selectors := ad.Spec("ipAddressPoolSelectors").Selectors()
		selected := anyMatches(selectors, pool.Labels()) || slices.Contains(names, pool.Name)
		services := ad.Spec("serviceSelectors")
		switch {
		case len(services.Items()) > 0:
			services.Lose("Weir announces all of a pool or none, so this advertisement is left out")
			ad.Spec().MarkRead()
			ad.Used = true
		case selected || len(names)+len(selectors) == 0:
			list = append(list, ad)
			ad.Used = true
		}
	}
	return list
}

// route joins a pool's BGP advertisements. It returns nil for a route that goes to all peers, with no community.
func (a advertisements) route(ads []*manifest.Object) *v1alpha1.PoolRoute {
	var route v1alpha1.PoolRoute
	allPeers := false
	for _, ad := range ads {
		names := ad.Spec("peers").Items()
		allPeers = allPeers || len(names) == 0
		for _, name := range names {
			if addr, known := a.peers[name.Word()]; known {
				route.Peers = append(route.Peers, addr)
			} else {
				name.Lose("no such peer is carried over, so it is not sent the routes")
			}
		}
		for _, c := range ad.Spec("communities").Items() {
			route.Communities = append(route.Communities, manifest.Parse(c, a.parseCommunity).String())
			if !samePeers(ads) {
				c.Lose("a route of Weir's has the same communities for all its peers, " +
					"so those of the pool's other advertisements get this one too")
			}
		}
	}
	route.Peers = sortedSet(route.Peers)
	route.Communities = sortedSet(route.Communities)
	switch {
	case allPeers && len(route.Communities) == 0:
		return nil
	case allPeers:
		route.Peers = nil
	case len(route.Peers) == 0:
		return &v1alpha1.PoolRoute{Enabled: new(false)}
	}
	return &route
}

func samePeers(ads []*manifest.Object) bool {
	first := ads[0].Spec("peers").Words()
	return !slices.ContainsFunc(ads, func(ad *manifest.Object) bool {
		return !slices.Equal(ad.Spec("peers").Words(), first)
	})
}

func (a advertisements) parseCommunity(text string) (model.Community, error) {
	community, err := model.ParseCommunity(cmp.Or(a.aliases[text], text))
	if err != nil {
		return community, fmt.Errorf("is no alias of a Community in the input, and %w", err)
	}
	return community, nil
}
