package elasticips

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/status"
	"github.com/weir-lb/weir/k8s/internal/elastic"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

// fillStatus gives e its address, the rules in force and what they select. It returns the Ready condition.
func (r *Reconciler) fillStatus(
	e *v1alpha1.ElasticIP, addr netip.Addr, refusal *ipam.Refusal, resolver *elastic.Resolver,
) metav1.Condition {
	ready := func(holds bool, reason, format string, args ...any) metav1.Condition {
		return status.Condition(e, v1alpha1.ConditionReady, holds, reason, fmt.Sprintf(format, args...))
	}
	if !addr.IsValid() {
		e.Status.Address = ""
		e.Status.Applied = nil
		e.Status.Inside = v1alpha1.Inside{}
		if refusal == nil {
			return ready(false, "Deleted", "The object is being deleted.")
		}
		return ready(false, refusal.Reason, "%s", refusal.Message)
	}

	borrower := r.ledger.Borrower(addr)
	invalid := applyRules(e, addr, borrower != "")
	if borrower != "" { // the rules would take the borrower's packets
		e.Status.Applied = nil
	}
	inside, problem := resolver.Resolve(e.Name, addr, cmp.Or(e.Status.Applied, new(v1alpha1.ElasticRules)))
	e.Status.Inside = inside

	group := e.Spec.VRRPInstance
	switch {
	case refusal != nil:
		return ready(false, refusal.Reason, "%s", refusal.Message)
	case invalid != nil:
		return ready(false, "Invalid", "The last valid rules, if any, stay in force until this is fixed: %v", invalid)
	case borrower != "" && elastic.Reserves(&e.Spec.ElasticRules):
		return ready(true, "Claimed", "%s has claimed %s.", borrower, addr)
	case borrower != "":
		return ready(false, elastic.ReasonConflict, "%s has claimed %s, so no rule applies until that gives it up.",
			borrower, addr)
	case problem.Reason != "":
		return ready(false, problem.Reason, "%s", problem.Message)
	case elastic.Reserves(e.Status.Applied):
		return ready(true, "Reserved", "It reserves %s.", addr)
	case group != 0 && !r.fleet.RunsGroup(group):
		return ready(false, "NoGroup", "No running appliance takes part in VRRP group %d, so none announces %s. "+
			"Create that group, or correct spec.vrrpInstance.", group, addr)
	}
	return ready(true, "Applied", "Its rules apply to %s.", addr)
}

// applyRules writes the address in e's status, and the rules of its spec if they are valid.
// Otherwise the rules that were applied stay, as long as they suit the address.
func applyRules(e *v1alpha1.ElasticIP, addr netip.Addr, borrowed bool) error {
	rules := &e.Spec.ElasticRules
	moved := e.Status.Address != addr.String()
	e.Status.Address = addr.String()
	if len(e.Spec.Namespaces) > 0 && !elastic.Reserves(rules) && !borrowed {
		return errors.New("spec.namespaces: is for a reservation, which has no floating, forwards or egress; remove it")
	}
	if !moved && equality.Semantic.DeepEqual(e.Status.Applied, rules) {
		return nil
	}
	err := elastic.Check(rules, addr)
	if err == nil {
		e.Status.Applied = rules
	} else if e.Status.Applied != nil && elastic.Check(e.Status.Applied, addr) != nil {
		e.Status.Applied = nil
	}
	return err
}
