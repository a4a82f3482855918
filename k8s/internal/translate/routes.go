package translate

import (
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
)

// Route gives r's VIPs what their pools say of routes. An address that has outlasted its pool stays within the limits that it had in last.
func (c *Cluster) Route(r, last Result) Result {
	for i := range r.VIPs {
		route, addr, pooled := &r.VIPs[i].Route, r.VIPs[i].Addr.Addr(), false
		add := func(o model.RouteOptions) {
			route.Narrow(o)
			for _, community := range o.Communities {
				if !slices.Contains(r.OperatorCommunities, community) {
					r.OperatorCommunities = append(r.OperatorCommunities, community)
				}
			}
		}
		for _, p := range c.Pools {
			if p.Contains(addr) {
				pooled = true
				add(p.Route)
			}
		}
		if k := slices.IndexFunc(last.VIPs, func(v model.VIP) bool { return v.Addr.Addr() == addr }); !pooled && k >= 0 {
			old := last.VIPs[k].Route
			old.Communities = slices.DeleteFunc(slices.Clone(old.Communities), func(c model.Community) bool { return !slices.Contains(last.OperatorCommunities, c) })
			add(old)
		}
		if len(route.Communities) > model.MaxCommunities {
			route.Communities = slices.DeleteFunc(route.Communities, func(c model.Community) bool { return !slices.Contains(r.OperatorCommunities, c) })
			route.Communities = route.Communities[:min(len(route.Communities), model.MaxCommunities)]
			r.problem("with those of its pool it has more than %d communities, so the policy's are left out; remove some", model.MaxCommunities)
		}
	}
	return r
}
