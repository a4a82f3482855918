package controller

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/gateway"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

// The types of condition, each of which is also the reason while it holds.
const (
	accepted     = string(gw.GatewayConditionAccepted)
	programmed   = string(gw.GatewayConditionProgrammed)
	resolvedRefs = string(gw.RouteConditionResolvedRefs)
)

// state sets a condition that holds unless v has a reason. Good is its message if v has none.
func state(conditions *[]metav1.Condition, object client.Object, kind string, v gateway.Verdict, good string) metav1.Condition {
	c := condition(object, kind, v.Reason == "", cmp.Or(v.Reason, kind), cmp.Or(v.Message, good))
	meta.SetStatusCondition(conditions, c)
	return c
}

func classRefusal(class *gw.GatewayClass) gateway.Verdict {
	if class.Spec.ParametersRef == nil {
		return gateway.Verdict{}
	}
	return gateway.Verdict{Reason: string(gw.GatewayClassReasonInvalidParameters), Message: "Weir takes no parameters. Remove spec.parametersRef from the GatewayClass."}
}

func (x *gateways) writeClass(ctx context.Context, class *gw.GatewayClass) error {
	next := class.DeepCopy()
	state(&next.Status.Conditions, next, accepted, classRefusal(class), "Weir serves this class.")
	next.Status.SupportedFeatures = []gw.SupportedFeature{{Name: "Gateway"}, {Name: "GatewayAddressEmpty"}, {Name: "GatewayStaticAddresses"}, {Name: "ReferenceGrant"}, {Name: "TCPRoute"}, {Name: "UDPRoute"}}
	if equality.Semantic.DeepEqual(class.Status, next.Status) {
		return nil
	}
	return x.Status().Update(ctx, next)
}

// writeGateway takes nil for a class that is another's. Such a Gateway only loses what Weir gave it.
func (x *gateways) writeGateway(ctx context.Context, g *gw.Gateway, class *gw.GatewayClass, namespace *metav1.ObjectMeta, listeners []*gateway.Listener) error {
	guest, next := gatewayGuest(g), g.DeepCopy()
	var refusal gateway.Verdict
	if guest.Foreign = class == nil; !guest.Foreign {
		refusal = cmp.Or(classRefusal(class), gateway.Refusal(g))
		guest.Frozen = refusal.Reason != ""
	}
	plan := x.ledger.PlanClaimant(guest, namespace)
	if plan.Wait {
		return errWait
	}
	status := &next.Status
	addrs, lack := plan.Grant(&status.Conditions, g.Generation)
	x.tellSkipped(g, plan)
	// One that waits for a probe is judged together with its address, in a moment.
	probing := lack != nil && lack.Reason == ipam.ReasonProbing && !plan.Releases
	if probing || guest.Foreign && !guest.Held {
		return x.writeProbing(ctx, g, v1alpha1.Probing(status.Conditions))
	}
	if len(addrs) > 0 || guest.Held { // what another controller gave stays, until there is something to replace it
		x.showAddresses(next, addrs)
	}
	x.fleet.render(next, guest.Name(), &status.Conditions, len(addrs) > 0)

	var fault gateway.Verdict
	switch {
	case guest.Foreign:
		refusal = gateway.Verdict{Reason: string(gw.GatewayReasonPending), Message: "Its GatewayClass is no longer Weir's, so its addresses have gone back to the pool."}
		fault = refusal
	case len(addrs) == 0 && (lack == nil || guest.Frozen), !slices.ContainsFunc(listeners, served):
		fault = gateway.Verdict{Reason: string(gw.GatewayReasonInvalid), Message: "Nothing of it is served; see the condition Accepted."}
	case guest.Frozen:
		fault = gateway.Verdict{Reason: string(gw.GatewayReasonInvalid), Message: "Its listeners are served on the addresses that it had, but the rest is not applied; see the condition Accepted."}
	case lack != nil && lack.Reason == ipam.ReasonProbing:
		fault = gateway.Verdict{Reason: lack.Reason, Message: lack.Message}
	case lack != nil && strings.Join(guest.Pins, "") != "":
		fault = gateway.Verdict{Reason: string(gw.GatewayReasonAddressNotUsable), Message: lack.Message}
	case lack != nil:
		fault = gateway.Verdict{Reason: string(gw.GatewayReasonAddressNotAssigned), Message: lack.Message}
	case !x.fleet.manned():
		fault = gateway.Verdict{Reason: string(gw.GatewayReasonPending), Message: "No appliance is running. Start one."}
	}
	meta.SetStatusCondition(&status.Conditions, acceptance(next, refusal, listeners))
	outcome := state(&status.Conditions, next, programmed, fault,
		"The appliances are given its listeners. The condition "+v1alpha1.ConditionServed+" says whether traffic gets through.")
	status.Listeners = nil
	for _, l := range listeners {
		status.Listeners = append(status.Listeners, listenerStatus(g, l, fault))
	}
	if !plan.Releases && equality.Semantic.DeepEqual(g.Status, next.Status) {
		return nil
	}
	if err := x.Status().Update(ctx, next); err != nil {
		return err
	}
	x.ledger.Written(guest.Name())
	x.announce(next, g.Status.Conditions, outcome, fault.Reason == "")
	x.announceServed(next, g.Status.Conditions, next.Status.Conditions)
	return nil
}

// writeProbing changes nothing but the condition that names the addresses to probe.
func (x *gateways) writeProbing(ctx context.Context, g *gw.Gateway, addrs []netip.Addr) error {
	if slices.Equal(addrs, v1alpha1.Probing(g.Status.Conditions)) {
		return nil
	}
	next := g.DeepCopy()
	v1alpha1.SetProbing(&next.Status.Conditions, addrs, g.Generation)
	return x.Status().Update(ctx, next)
}

func served(l *gateway.Listener) bool { return l.Refusal.Reason == "" }

// showAddresses also writes the condition by which appliances know that these are Weir's. No node takes a Gateway's address, so DSR is out.
func (x *gateways) showAddresses(g *gw.Gateway, addrs []netip.Addr) {
	if g.Status.Addresses = nil; len(addrs) == 0 {
		meta.RemoveStatusCondition(&g.Status.Conditions, v1alpha1.ConditionForwarding)
		return
	}
	for _, addr := range addrs {
		g.Status.Addresses = append(g.Status.Addresses, gw.GatewayStatusAddress{Type: new(gw.IPAddressType), Value: addr.String()})
	}
	method := x.method.WithoutDSR()
	meta.SetStatusCondition(&g.Status.Conditions, condition(g, v1alpha1.ConditionForwarding, true, string(method), ipam.Explain(method)))
}

func acceptance(g *gw.Gateway, refusal gateway.Verdict, listeners []*gateway.Listener) metav1.Condition {
	var unserved []string
	for _, l := range listeners {
		if !served(l) {
			unserved = append(unserved, string(l.Name))
		}
	}
	switch {
	case refusal.Reason != "":
		return condition(g, accepted, false, refusal.Reason, refusal.Message)
	case len(unserved) > 0:
		return condition(g, accepted, len(unserved) < len(listeners), string(gw.GatewayReasonListenersNotValid), fmt.Sprintf("These listeners are not served, and say why: %s.", strings.Join(unserved, ", ")))
	}
	return condition(g, accepted, true, accepted, "All its listeners are valid.")
}

func listenerStatus(g *gw.Gateway, l *gateway.Listener, fault gateway.Verdict) gw.ListenerStatus {
	s := gw.ListenerStatus{Name: l.Name, SupportedKinds: []gw.RouteGroupKind{}}
	if i := slices.IndexFunc(g.Status.Listeners, func(old gw.ListenerStatus) bool { return old.Name == l.Name }); i >= 0 {
		s.Conditions = slices.Clone(g.Status.Listeners[i].Conditions)
	}
	if l.Kind != "" {
		s.SupportedKinds = []gw.RouteGroupKind{{Group: new(gw.Group(gw.GroupName)), Kind: gw.Kind(l.Kind)}}
	}
	serving := "No route is attached, so connections are refused."
	for i, r := range l.Routes {
		if r.Kind != "Service" {
			s.AttachedRoutes++
		}
		if i == 0 {
			serving = fmt.Sprintf("%s has its traffic.", r)
		}
	}
	var kinds gateway.Verdict
	if len(l.UnsupportedKinds) > 0 {
		kinds = gateway.Verdict{Reason: string(gw.ListenerReasonInvalidRouteKinds), Message: fmt.Sprintf("Weir cannot attach %s to it. Correct allowedRoutes.kinds.", strings.Join(l.UnsupportedKinds, ", "))}
	}
	if !served(l) {
		fault = gateway.Verdict{Reason: string(gw.ListenerReasonInvalid), Message: l.Refusal.Message}
	} else if fault.Reason != "" {
		fault.Reason = string(gw.ListenerReasonPending)
	}
	state(&s.Conditions, g, accepted, l.Refusal, "The listener is valid.")
	state(&s.Conditions, g, programmed, fault, serving)
	state(&s.Conditions, g, resolvedRefs, kinds, "It names no kind in vain.")
	conflict := condition(g, string(gw.ListenerConditionConflicted), false, string(gw.ListenerReasonNoConflicts), "Weir serves no other listener on its port and protocol.")
	if l.Refusal.Reason == string(gw.ListenerReasonProtocolConflict) {
		conflict = condition(g, conflict.Type, true, l.Refusal.Reason, l.Refusal.Message)
	}
	meta.SetStatusCondition(&s.Conditions, conflict)
	return s
}

// writeRoute leaves the entries of other controllers as they are.
func (x *gateways) writeRoute(ctx context.Context, w gateway.Cluster, r *gateway.Route, listeners map[types.NamespacedName][]*gateway.Listener) error {
	var (
		next   client.Object
		status *gw.RouteStatus
	)
	switch object := r.Object.(type) {
	case *gw.TCPRoute:
		object = object.DeepCopy()
		next, status = object, &object.Status.RouteStatus
	case *gw.UDPRoute:
		object = object.DeepCopy()
		next, status = object, &object.Status.RouteStatus
	default:
		return nil
	}
	var fault gateway.Verdict
	for _, share := range r.Resolve(w) {
		fault = cmp.Or(fault, share.Fault)
	}
	old := status.DeepCopy().Parents
	ours := func(ref gw.ParentReference) func(gw.RouteParentStatus) bool {
		return func(p gw.RouteParentStatus) bool {
			return p.ControllerName == v1alpha1.GatewayController && equality.Semantic.DeepEqual(p.ParentRef, ref)
		}
	}
	served := slices.DeleteFunc(slices.Clone(r.Parents), func(ref gw.ParentReference) bool {
		name, ok := r.Parent(ref)
		return !ok || listeners[name] == nil
	})
	status.Parents = slices.DeleteFunc(status.Parents, func(p gw.RouteParentStatus) bool {
		return p.ControllerName == v1alpha1.GatewayController && !slices.ContainsFunc(served, func(ref gw.ParentReference) bool { return ours(ref)(p) })
	})
	for _, ref := range served {
		if !slices.ContainsFunc(status.Parents, ours(ref)) {
			status.Parents = append(status.Parents, gw.RouteParentStatus{ParentRef: ref, ControllerName: v1alpha1.GatewayController})
		}
		name, _ := r.Parent(ref)
		conditions := &status.Parents[slices.IndexFunc(status.Parents, ours(ref))].Conditions
		state(conditions, next, accepted, gateway.Accepts(listeners[name], r, ref), "")
		state(conditions, next, resolvedRefs, fault, "All its backends are valid.")
	}
	if equality.Semantic.DeepEqual(old, status.Parents) {
		return nil
	}
	return x.Status().Update(ctx, next)
}
