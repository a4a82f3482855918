package policy

import (
	"fmt"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// Allowed lists the communities that policies may use. Nil means all but the blackhole
// community, with which a tenant could have the network drop a shared address.
type Allowed []model.Community

// Permits reports whether policies may use c.
func (a Allowed) Permits(c model.Community) bool {
	if a == nil {
		return c != model.Blackhole
	}
	return slices.Contains(a, c)
}

// And returns what both permit.
func (a Allowed) And(other Allowed) Allowed {
	if a == nil && other == nil {
		return nil
	}
	both := Allowed{} // not nil, which would permit nearly all
	for _, c := range slices.Concat(a, other) {
		if a.Permits(c) && other.Permits(c) {
			both = append(both, c)
		}
	}
	return both
}

func readRoute(r *spec.Reader, o *v1alpha1.RouteOptions, allowed Allowed) model.RouteOptions {
	if o == nil {
		return model.RouteOptions{}
	}
	communities := spec.List(r, "bgp.communities", o.Communities, func(text string) (model.Community, error) {
		c, err := model.ParseCommunity(text)
		if err == nil && !allowed.Permits(c) {
			err = fmt.Errorf("is refused: %s is not allowed; remove it, "+
				"or have it listed in the appliances' kubernetes.allowedCommunities", c)
		}
		return c, err
	})
	return model.RouteOptions{
		Communities: communities,
		Peers:       r.Peers("bgp.peers", o.Peers),
		MinHealthy:  int(o.MinHealthyBackends),
		Always:      o.KeepAnnouncing,
	}
}
