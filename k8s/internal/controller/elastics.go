package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/elastic"
	"github.com/weir-lb/weir/k8s/internal/ipam"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// elastics gives the ElasticIPs their addresses, and writes in their status what appliances are to serve.
type elastics struct {
	api
	ledger *ipam.Ledger
	fleet  *fleet
	pods   *pods

	mu      sync.Mutex
	objects map[string]*v1alpha1.ElasticIP
}

func (x *elastics) update(old, next *v1alpha1.ElasticIP, q queue) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if next == nil {
		delete(x.objects, old.Name)
	} else {
		x.objects[next.Name] = next
	}
	q.AddAfter(requestForAll(elastic.Kind), turn)
}

func elasticGuest(e *v1alpha1.ElasticIP) ipam.Claimant {
	g := ipam.Claimant{
		Kind: elastic.Kind, Object: e, Pool: e.Spec.Pool, Pins: []string{string(e.Spec.Address)}, Families: elastic.Families(e), Optional: true, Single: true,
		Held: true, Shown: []string{e.Status.Address}, Conditions: e.Status.Conditions,
	}
	if elastic.Reserves(&e.Spec.ElasticRules) && elastic.Reserves(e.Status.Applied) {
		for _, name := range e.Spec.Namespaces {
			g.Borrowers = append(g.Borrowers, spec.Word(name))
		}
	}
	return g
}

func (x *elastics) guests(ctx context.Context) (guests []ipam.Claimant, err error) {
	var list v1alpha1.ElasticIPList
	if err := x.live.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	for i := range list.Items {
		guests = append(guests, elasticGuest(&list.Items[i]))
	}
	return guests, nil
}

func (x *elastics) reconcile(ctx context.Context) error {
	x.mu.Lock()
	all := slices.SortedFunc(maps.Values(x.objects), spec.Older)
	x.mu.Unlock()

	resolver, err := x.pods.resolver(ctx, slices.ContainsFunc(all, func(e *v1alpha1.ElasticIP) bool {
		return elastic.UsesPods(&e.Spec.ElasticRules) || elastic.UsesPods(e.Status.Applied)
	}))
	if err != nil {
		return err
	}
	var (
		present []types.NamespacedName
		errs    []error
	)
	for _, e := range all {
		present, errs = append(present, elasticGuest(e).Name()), append(errs, x.write(ctx, e, resolver))
	}
	return errors.Join(append(errs, x.forgetGone(ctx, x.ledger, elastic.Kind, new(v1alpha1.ElasticIP), present))...)
}

func (x *elastics) write(ctx context.Context, e *v1alpha1.ElasticIP, resolver *elastic.Resolver) error {
	guest := elasticGuest(e)
	plan := x.ledger.PlanClaimant(guest, new(metav1.ObjectMeta))
	if plan.Wait {
		return errWait
	}
	x.tellSkipped(e, plan)
	next := e.DeepCopy()
	addrs, refusal := plan.Grant(&next.Status.Conditions, e.Generation)
	ready := x.judge(next, cmp.Or(addrs...), refusal, resolver)
	meta.SetStatusCondition(&next.Status.Conditions, ready)
	if x.fleet.render(next, guest.Name(), &next.Status.Conditions, len(addrs) > 0); !plan.Releases && equality.Semantic.DeepEqual(e.Status, next.Status) {
		return nil
	}
	if err := x.Status().Update(ctx, next); err != nil {
		return err
	}
	x.ledger.Written(guest.Name())
	x.announce(next, e.Status.Conditions, ready, ready.Status == metav1.ConditionTrue)
	x.announceServed(next, e.Status.Conditions, next.Status.Conditions)
	return nil
}

// judge fills in the status of e, and returns its condition Ready.
func (x *elastics) judge(e *v1alpha1.ElasticIP, addr netip.Addr, refusal *ipam.Refusal, resolver *elastic.Resolver) metav1.Condition {
	say := func(ready bool, reason, message string) metav1.Condition {
		return condition(e, v1alpha1.ConditionReady, ready, reason, message)
	}
	status := &e.Status
	if !addr.IsValid() {
		status.Address, status.Applied, status.Inside = "", nil, v1alpha1.Inside{}
		refusal = cmp.Or(refusal, &ipam.Refusal{Reason: "Deleted", Message: "The object is being deleted."})
		return say(false, refusal.Reason, refusal.Message)
	}
	invalid, borrower := x.apply(e, addr), x.ledger.Borrower(addr)
	if borrower != "" { // whose packets its rules would take
		status.Applied = nil
	}
	var lack elastic.Problem
	status.Inside, lack = resolver.Resolve(e.Name, addr, cmp.Or(status.Applied, new(v1alpha1.ElasticRules)))

	switch group := e.Spec.VRRPInstance; {
	case refusal != nil:
		return say(false, refusal.Reason, refusal.Message)
	case invalid != nil:
		return say(false, "Invalid", fmt.Sprintf("The last valid rules, if any, stay in force until this is mended: %v", invalid))
	case borrower != "" && elastic.Reserves(&e.Spec.ElasticRules):
		return say(true, "Claimed", fmt.Sprintf("%s has claimed %s.", borrower, addr))
	case borrower != "":
		return say(false, elastic.ReasonConflict, fmt.Sprintf("%s has claimed %s, so no rule applies until that gives it up.", borrower, addr))
	case lack.Reason != "":
		return say(false, lack.Reason, lack.Message)
	case elastic.Reserves(status.Applied):
		return say(true, "Reserved", fmt.Sprintf("It reserves %s.", addr))
	case group != 0 && !x.fleet.runs(group):
		return say(false, "NoGroup", fmt.Sprintf("No running appliance takes part in VRRP group %d, so none announces %s. Create that group, or correct spec.vrrpInstance.", group, addr))
	}
	return say(true, "Applied", fmt.Sprintf("Its rules apply to %s.", addr))
}

// apply copies the rules to the status if they are valid, and otherwise keeps those that still are.
func (x *elastics) apply(e *v1alpha1.ElasticIP, addr netip.Addr) error {
	status, rules := &e.Status, &e.Spec.ElasticRules
	moved := status.Address != addr.String()
	if status.Address = addr.String(); len(e.Spec.Namespaces) > 0 && !elastic.Reserves(rules) && x.ledger.Borrower(addr) == "" {
		return errors.New("spec.namespaces: is for a reservation, which has no floating, forwards or egress; remove it")
	}
	if !moved && equality.Semantic.DeepEqual(status.Applied, rules) {
		return nil
	}
	err := elastic.Check(rules, addr)
	if err == nil {
		status.Applied = rules
	} else if status.Applied != nil && elastic.Check(status.Applied, addr) != nil {
		status.Applied = nil
	}
	return err
}
