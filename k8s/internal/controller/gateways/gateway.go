package gateways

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
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/claims"
	"github.com/weir-lb/weir/k8s/internal/controller/queue"
	"github.com/weir-lb/weir/k8s/internal/controller/served"
	"github.com/weir-lb/weir/k8s/internal/controller/status"
	"github.com/weir-lb/weir/k8s/internal/gateway"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

func claimantOf(g *gw.Gateway) ipam.Claimant {
	oneAddress := len(g.Spec.Addresses) < 2
	c := ipam.Claimant{
		Kind:         gateway.Kind,
		Object:       g,
		Pool:         g.Annotations[v1alpha1.AnnotationPool],
		Reservations: g.Annotations[v1alpha1.AnnotationElasticIP],
		Families:     []string{"IPv4", "IPv6"},
		Optional:     oneAddress,
		Single:       oneAddress,
		Held:         gateway.Granted(g),
		Conditions:   g.Status.Conditions,
	}
	for _, a := range g.Spec.Addresses {
		c.Pins = append(c.Pins, a.Value)
	}
	for _, a := range g.Status.Addresses {
		c.Shown = append(c.Shown, a.Value)
	}
	return c
}

// writeGateway takes a nil class for one that is another controller's. Such a Gateway only loses what Weir gave it.
func (r *Reconciler) writeGateway(
	ctx context.Context, g *gw.Gateway, class *gw.GatewayClass, namespace *metav1.ObjectMeta,
	listeners []*gateway.Listener,
) error {
	claimant := claimantOf(g)
	claimant.Foreign = class == nil
	refusal := notOurs
	if !claimant.Foreign {
		refusal = cmp.Or(classRefusal(class), gateway.Refusal(g))
		claimant.Frozen = !refusal.OK()
	}
	plan := r.ledger.PlanClaimant(claimant, namespace)
	if plan.Wait {
		return queue.ErrYield
	}
	next := g.DeepCopy()
	conditions := &next.Status.Conditions
	addrs, unmet := plan.Grant(conditions, g.Generation)
	claims.AnnounceSkipped(r.api, g, plan)

	// A Gateway that waits for a probe gets the rest of its status together with its address, in a moment.
	probing := unmet != nil && unmet.Reason == ipam.ReasonProbing && !plan.Releases
	if probing || claimant.Foreign && !claimant.Held {
		return r.writeProbing(ctx, g, v1alpha1.Probing(*conditions))
	}
	if len(addrs) > 0 || claimant.Held { // what another controller gave stays, until there is something to replace it
		r.setAddresses(next, addrs)
	}
	r.served.Render(next, claimant.Name(), conditions, len(addrs) > 0)

	fault := r.whyNotProgrammed(claimant, addrs, unmet, listeners)
	meta.SetStatusCondition(conditions, acceptedCondition(next, refusal, listeners))
	outcome := setCondition(conditions, next, programmed, fault,
		"The appliances are given its listeners. The condition "+v1alpha1.ConditionServed+
			" says whether traffic gets through.")
	next.Status.Listeners = nil
	for _, l := range listeners {
		next.Status.Listeners = append(next.Status.Listeners, listenerStatus(g, l, fault))
	}
	if !plan.Releases && equality.Semantic.DeepEqual(g.Status, next.Status) {
		return nil
	}
	if err := r.api.Status().Update(ctx, next); err != nil {
		return err
	}
	r.ledger.Written(claimant.Name())
	r.api.Announce(next, g.Status.Conditions, outcome, fault.OK())
	served.Announce(r.api, next, g.Status.Conditions, next.Status.Conditions)
	return nil
}

var notOurs = gateway.Refuse(gw.GatewayReasonPending,
	"Its GatewayClass is no longer Weir's, so its addresses have gone back to the pool.")

// whyNotProgrammed is given a Gateway's addresses, and why those are not all that it asks for.
func (r *Reconciler) whyNotProgrammed(
	c ipam.Claimant, addrs []netip.Addr, unmet *ipam.Refusal, listeners []*gateway.Listener,
) gateway.Verdict {
	pinned := strings.Join(c.Pins, "") != ""
	switch {
	case c.Foreign:
		return notOurs
	case len(addrs) == 0 && (unmet == nil || c.Frozen), !slices.ContainsFunc(listeners, (*gateway.Listener).Valid):
		return gateway.Refuse(gw.GatewayReasonInvalid, "Nothing of it is served; see the condition Accepted.")
	case c.Frozen:
		return gateway.Refuse(gw.GatewayReasonInvalid, "Its listeners are served on the addresses that it had, "+
			"but the rest is not applied; see the condition Accepted.")
	case unmet != nil && unmet.Reason == ipam.ReasonProbing:
		return gateway.Refuse(unmet.Reason, "%s", unmet.Message)
	case unmet != nil && pinned:
		return gateway.Refuse(gw.GatewayReasonAddressNotUsable, "%s", unmet.Message)
	case unmet != nil:
		return gateway.Refuse(gw.GatewayReasonAddressNotAssigned, "%s", unmet.Message)
	case !r.fleet.AnyRunning():
		return gateway.Refuse(gw.GatewayReasonPending, "No appliance is running. Start one.")
	}
	return gateway.Verdict{}
}

// writeProbing changes nothing but the condition that names the addresses to probe.
func (r *Reconciler) writeProbing(ctx context.Context, g *gw.Gateway, addrs []netip.Addr) error {
	if slices.Equal(addrs, v1alpha1.Probing(g.Status.Conditions)) {
		return nil
	}
	next := g.DeepCopy()
	v1alpha1.SetProbing(&next.Status.Conditions, addrs, g.Generation)
	return r.api.Status().Update(ctx, next)
}

// setAddresses also sets the Forwarding condition, by which appliances know that the addresses are Weir's.
func (r *Reconciler) setAddresses(g *gw.Gateway, addrs []netip.Addr) {
	g.Status.Addresses = nil
	if len(addrs) == 0 {
		meta.RemoveStatusCondition(&g.Status.Conditions, v1alpha1.ConditionForwarding)
		return
	}
	for _, addr := range addrs {
		g.Status.Addresses = append(g.Status.Addresses,
			gw.GatewayStatusAddress{Type: new(gw.IPAddressType), Value: addr.String()})
	}
	forwarding := r.defaultMethod.WithoutDSR() // no node accepts packets for a Gateway's address
	c := status.Condition(g, v1alpha1.ConditionForwarding, true, string(forwarding), ipam.Explain(forwarding))
	meta.SetStatusCondition(&g.Status.Conditions, c)
}

func acceptedCondition(g *gw.Gateway, refusal gateway.Verdict, listeners []*gateway.Listener) metav1.Condition {
	if !refusal.OK() {
		return status.Condition(g, accepted, false, refusal.Reason, refusal.Message)
	}
	var invalid []string
	for _, l := range listeners {
		if !l.Valid() {
			invalid = append(invalid, string(l.Name))
		}
	}
	if len(invalid) == 0 {
		return status.Condition(g, accepted, true, accepted, "All its listeners are valid.")
	}
	message := fmt.Sprintf("These listeners are not served, and say why: %s.", strings.Join(invalid, ", "))
	return status.Condition(g, accepted, len(invalid) < len(listeners), string(gw.GatewayReasonListenersNotValid),
		message)
}
