package gateways

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/gateway"
)

// writeRoute gives a route one entry for each Gateway of Weir's that it names, and leaves other controllers' entries
// as they are. Listeners has those of Weir's Gateways.
func (r *Reconciler) writeRoute(
	ctx context.Context, cluster gateway.Cluster, route *gateway.Route,
	listeners map[types.NamespacedName][]*gateway.Listener,
) error {
	next, s := copyRoute(route)
	if next == nil {
		return nil
	}
	before := s.DeepCopy()
	var firstFault gateway.Verdict
	for _, backend := range route.Resolve(cluster) {
		firstFault = cmp.Or(firstFault, backend.Fault)
	}

	refs := slices.DeleteFunc(slices.Clone(route.Parents), func(ref gw.ParentReference) bool {
		name, isGateway := route.Parent(ref)
		return !isGateway || listeners[name] == nil
	})
	s.Parents = slices.DeleteFunc(s.Parents, func(entry gw.RouteParentStatus) bool {
		wanted := slices.ContainsFunc(refs, func(ref gw.ParentReference) bool { return isEntryFor(entry, ref) })
		return entry.ControllerName == v1alpha1.GatewayController && !wanted
	})
	for _, ref := range refs {
		name, _ := route.Parent(ref)
		entry := ensureEntry(s, ref)
		setCondition(&entry.Conditions, next, accepted, gateway.Accepts(listeners[name], route, ref), "")
		setCondition(&entry.Conditions, next, resolvedRefs, firstFault, "All its backends are valid.")
	}
	if equality.Semantic.DeepEqual(before.Parents, s.Parents) {
		return nil
	}
	return r.api.Status().Update(ctx, next)
}

// copyRoute returns a copy of a route's object, and the status within the copy. A labelled Service has neither.
func copyRoute(route *gateway.Route) (client.Object, *gw.RouteStatus) {
	switch object := route.Object.(type) {
	case *gw.TCPRoute:
		next := object.DeepCopy()
		return next, &next.Status.RouteStatus
	case *gw.UDPRoute:
		next := object.DeepCopy()
		return next, &next.Status.RouteStatus
	}
	return nil, nil
}

func isEntryFor(entry gw.RouteParentStatus, ref gw.ParentReference) bool {
	return entry.ControllerName == v1alpha1.GatewayController && equality.Semantic.DeepEqual(entry.ParentRef, ref)
}

// ensureEntry returns Weir's entry for a reference, which it adds if there is none.
func ensureEntry(s *gw.RouteStatus, ref gw.ParentReference) *gw.RouteParentStatus {
	for i, entry := range s.Parents {
		if isEntryFor(entry, ref) {
			return &s.Parents[i]
		}
	}
	s.Parents = append(s.Parents, gw.RouteParentStatus{ParentRef: ref, ControllerName: v1alpha1.GatewayController})
	return &s.Parents[len(s.Parents)-1]
}
