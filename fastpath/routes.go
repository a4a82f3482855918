package fastpath

import (
	"net/netip"

	"github.com/weir-lb/weir/fastpath/internal/cidr"
	"github.com/weir-lb/weir/fastpath/internal/flow"
)

// A route is a Route, with a target for each gateway.
type route struct {
	gateways []flow.Ref
	near     int
}

// newRoutes leaves out the gateways for which target has no Ref.
func newRoutes(list []Route, target func(Hop) (flow.Ref, bool)) cidr.Map[route] {
	routes := make(map[netip.Prefix]route, len(list))
	for _, spec := range list {
		r := route{near: spec.Near}
		for _, hop := range spec.Gateways {
			if ref, ok := target(hop); ok {
				r.gateways = append(r.gateways, ref)
			}
		}
		routes[spec.Prefix.Masked()] = r
	}
	return cidr.NewMap(routes)
}

// gateway returns the one that a flow keeps to.
func (r route) gateway(hash flow.Hash) (flow.Ref, bool) {
	if len(r.gateways) == 0 {
		return 0, false
	}
	return r.gateways[scale(uint32(hash), len(r.gateways))], true
}
