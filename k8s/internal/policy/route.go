package policy

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Allowed lists the communities that policies may use. Nil means all but the blackhole
// community, with which a tenant could have the network drop a shared address.
type Allowed []model.Community

// Permits reports whether c is among them.
func (a Allowed) Permits(c model.Community) bool {
	return slices.Contains(a, c) || a == nil && c != model.Blackhole
}

// And returns what both permit.
func (a Allowed) And(other Allowed) Allowed {
	if a == nil && other == nil {
		return nil
	}
	return slices.DeleteFunc(append(append(Allowed{}, a...), other...), func(c model.Community) bool { return !a.Permits(c) || !other.Permits(c) })
}

func (r *reader) route(spec *v1alpha1.RouteOptions, allowed Allowed) model.RouteOptions {
	route := model.RouteOptions{MinHealthy: int(spec.MinHealthyBackends), Always: spec.KeepAnnouncing}
	for i, text := range spec.Communities {
		field := fmt.Sprintf("bgp.communities[%d]", i)
		c, err := model.ParseCommunity(text)
		if route.Communities = append(route.Communities, c); err != nil {
			r.add(field, fmt.Sprintf("%q %v", text, err))
		} else if !allowed.Permits(c) {
			r.add(field, fmt.Sprintf("%s is not allowed; remove it, or have it listed in the appliances' kubernetes.allowedCommunities", c))
		}
	}
	for i, text := range spec.Peers {
		if route.Peers = append(route.Peers, text.Addr()); !model.Routable(text.Addr()) {
			r.add(fmt.Sprintf("bgp.peers[%d]", i), fmt.Sprintf("%q is not an address that a peer could have", text))
		}
	}
	return route
}

// fence is what is left of the route of an invalid policy: a typo elsewhere in it must not send the route to all peers.
func fence(route model.RouteOptions) model.RouteOptions {
	return model.RouteOptions{Peers: slices.DeleteFunc(route.Peers, func(addr netip.Addr) bool { return !model.Routable(addr) })}
}
