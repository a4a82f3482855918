package translate

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
)

// ApplyPoolRoutes gives the VIPs of r what their pools say of BGP routes.
// An address that has outlasted its pool stays within the limits that it had in last.
func (c *Cluster) ApplyPoolRoutes(r, last Result) Result {
	for i := range r.VIPs {
		route := &r.VIPs[i].Route
		for _, options := range c.poolRoutes(r.VIPs[i].Addr.Addr(), last) {
			route.Narrow(options)
			for _, community := range options.Communities {
				if !slices.Contains(r.OperatorCommunities, community) {
					r.OperatorCommunities = append(r.OperatorCommunities, community)
				}
			}
		}
		if len(route.Communities) > model.MaxCommunities {
			kept := r.operatorsOnly(route.Communities)
			route.Communities = kept[:min(len(kept), model.MaxCommunities)]
			r.problem("with those of its pool it has more than %d communities, "+
				"so the policy's are left out; remove some", model.MaxCommunities)
		}
	}
	return r
}

// poolRoutes returns the options of each pool that has addr, or else those that addr had in last.
func (c *Cluster) poolRoutes(addr netip.Addr, last Result) (list []model.RouteOptions) {
	for _, p := range c.Pools {
		if p.Contains(addr) {
			list = append(list, p.Route)
		}
	}
	i := slices.IndexFunc(last.VIPs, func(v model.VIP) bool { return v.Addr.Addr() == addr })
	if len(list) > 0 || i < 0 {
		return list
	}
	old := last.VIPs[i].Route
	old.Communities = last.operatorsOnly(old.Communities)
	return []model.RouteOptions{old}
}

// operatorsOnly returns a copy of communities without those of a policy.
func (r *Result) operatorsOnly(communities []model.Community) []model.Community {
	return slices.DeleteFunc(slices.Clone(communities), func(c model.Community) bool {
		return !slices.Contains(r.OperatorCommunities, c)
	})
}
