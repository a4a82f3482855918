package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/policy"
)

// policies holds the ServicePolicies by their Service, and writes their status.
type policies struct {
	api
	fleet    *fleet
	mu       sync.Mutex
	byTarget map[types.NamespacedName][]*v1alpha1.ServicePolicy
}

func (p *policies) update(old, next *v1alpha1.ServicePolicy, q queue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byTarget == nil {
		p.byTarget = make(map[types.NamespacedName][]*v1alpha1.ServicePolicy)
	}
	if old != nil {
		target := policy.Target(old)
		p.byTarget[target] = slices.DeleteFunc(p.byTarget[target], func(other *v1alpha1.ServicePolicy) bool { return other.Name == old.Name })
		if len(p.byTarget[target]) == 0 {
			delete(p.byTarget, target)
		}
		q.Add(reconcile.Request{NamespacedName: target})
	}
	if next != nil {
		target := policy.Target(next)
		p.byTarget[target] = append(p.byTarget[target], next)
		q.Add(reconcile.Request{NamespacedName: target})
	}
}

// reconsider has the policies that speak of BGP judged again.
func (p *policies) reconsider(q queue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for target, all := range p.byTarget {
		if slices.ContainsFunc(all, func(one *v1alpha1.ServicePolicy) bool { return one.Spec.BGP != nil }) {
			q.Add(reconcile.Request{NamespacedName: target})
		}
	}
}

// judge gives each policy of a Service its status, and returns the Method that the winner asks for.
func (p *policies) judge(ctx context.Context, service types.NamespacedName, reach string) (policy.Method, error) {
	p.mu.Lock()
	all := slices.Clone(p.byTarget[service])
	p.mu.Unlock()

	winner, speakers := policy.Winner(all), p.fleet.speakers()
	if reach == "" && winner != nil && len(winner.Spec.Firewall) > 0 && p.Get(ctx, service, new(corev1.Service)) == nil {
		reach = fmt.Sprintf("Service %s only in its firewall, and only where a route or an ElasticIP of Weir's leads to it", service.Name)
	}
	var errs []error
	for _, one := range all {
		reason, message := "Accepted", fmt.Sprintf("The policy applies to %s.", reach)
		settings, invalid := policy.Read(one, model.DefaultTiming(), speakers.allowed)
		strangers := speakers.strangers(settings.Route)
		switch {
		case one != winner:
			reason, message = "Conflicted", fmt.Sprintf("Policy %s targets the same Service and comes first, so this one is ignored. Merge the two, or delete one.", winner.Name)
		case invalid != nil:
			reason, message = "Invalid", fmt.Sprintf("Nothing of the policy applies until this is mended: %v.", invalid)
			if len(settings.Route.Peers) > 0 {
				message += " Its limit to bgp.peers holds."
			}
			if settings.FirewallInvalid {
				message += " The last valid firewall stays, and an appliance that has not yet served the Service lets nobody in."
			} else if settings.Guard != nil {
				message += " Its firewall holds."
			}
		case reach == "":
			reason, message = "TargetNotFound", fmt.Sprintf("Namespace %s has no Service %s of type LoadBalancer and of Weir's class. Create it, or correct spec.targetRef.", service.Namespace, service.Name)
		default:
			message += strangers
		}
		next, c := one.DeepCopy(), condition(one, v1alpha1.ConditionAccepted, reason == "Accepted", reason, message)
		if !meta.SetStatusCondition(&next.Status.Conditions, c) {
			continue
		}
		if err := p.Status().Update(ctx, next); err == nil {
			p.announce(next, one.Status.Conditions, c, reason == "Accepted" && strangers == "")
		} else if !harmless(err) {
			errs = append(errs, err)
		}
	}
	settings, _ := policy.Read(winner, model.DefaultTiming(), speakers.allowed) // an invalid one asks for nothing
	return settings.Method, errors.Join(errs...)
}
