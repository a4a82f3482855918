package gateways

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/internal/controller/status"
	"github.com/weir-lb/weir/k8s/internal/gateway"
)

// listenerStatus is given why the listener's Gateway is not programmed, if it is not.
func listenerStatus(g *gw.Gateway, l *gateway.Listener, fault gateway.Verdict) gw.ListenerStatus {
	s := gw.ListenerStatus{Name: l.Name, SupportedKinds: []gw.RouteGroupKind{}}
	if i := slices.IndexFunc(g.Status.Listeners, func(old gw.ListenerStatus) bool { return old.Name == l.Name }); i >= 0 {
		s.Conditions = slices.Clone(g.Status.Listeners[i].Conditions)
	}
	if l.Kind != "" {
		s.SupportedKinds = []gw.RouteGroupKind{{Group: new(gw.Group(gw.GroupName)), Kind: gw.Kind(l.Kind)}}
	}
	for _, route := range l.Routes {
		if !route.IsService() {
			s.AttachedRoutes++
		}
	}

	if !l.Valid() {
		fault = gateway.Refuse(gw.ListenerReasonInvalid, "%s", l.Refusal.Message)
	} else if !fault.OK() {
		fault.Reason = string(gw.ListenerReasonPending)
	}
	traffic := "No route is attached, so connections are refused."
	if len(l.Routes) > 0 {
		traffic = fmt.Sprintf("%s has its traffic.", l.Routes[0])
	}
	var kinds gateway.Verdict
	if len(l.UnsupportedKinds) > 0 {
		kinds = gateway.Refuse(gw.ListenerReasonInvalidRouteKinds,
			"Weir cannot attach %s to it. Correct allowedRoutes.kinds.", strings.Join(l.UnsupportedKinds, ", "))
	}
	setCondition(&s.Conditions, g, accepted, l.Refusal, "The listener is valid.")
	setCondition(&s.Conditions, g, programmed, fault, traffic)
	setCondition(&s.Conditions, g, resolvedRefs, kinds, "It names no kind in vain.")
	meta.SetStatusCondition(&s.Conditions, conflictedCondition(g, l))
	return s
}

func conflictedCondition(g *gw.Gateway, l *gateway.Listener) metav1.Condition {
	const conflicted = string(gw.ListenerConditionConflicted)
	if l.Refusal.Reason == string(gw.ListenerReasonProtocolConflict) {
		return status.Condition(g, conflicted, true, l.Refusal.Reason, l.Refusal.Message)
	}
	return status.Condition(g, conflicted, false, string(gw.ListenerReasonNoConflicts),
		"Weir serves no other listener on its port and protocol.")
}
