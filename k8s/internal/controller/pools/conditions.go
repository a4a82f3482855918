package pools

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/status"
	"github.com/weir-lb/weir/k8s/internal/ipam"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

func readyCondition(object *v1alpha1.AddressPool, p *pool.Pool) metav1.Condition {
	if p.Err != nil {
		message := fmt.Sprintf("The pool gives no address until this is fixed: %v", p.Err)
		return status.Condition(object, v1alpha1.ConditionReady, false, "Invalid", message)
	}
	return status.Condition(object, v1alpha1.ConditionReady, true, "Valid", "The pool is valid.")
}

func overlappingCondition(object *v1alpha1.AddressPool, p *pool.Pool, all []*pool.Pool) metav1.Condition {
	var others []string
	for _, other := range all {
		if other != p && other.Overlaps(p) {
			others = append(others, other.Name)
		}
	}
	if len(others) == 0 {
		return status.Condition(object, v1alpha1.ConditionOverlapping, false, "Distinct",
			"No other pool has its addresses.")
	}
	message := fmt.Sprintf("It has addresses in common with %.500s. "+
		"None is given twice, but either pool's rules can let one go. Remove or exclude them in one pool.",
		strings.Join(others, ", "))
	return status.Condition(object, v1alpha1.ConditionOverlapping, true, "Overlapping", message)
}

// conflictsCondition lists the first of a pool's addresses that are somebody else's.
func conflictsCondition(object *v1alpha1.AddressPool, taken map[netip.Addr]string) metav1.Condition {
	if len(taken) == 0 {
		return status.Condition(object, v1alpha1.ConditionConflicts, false, "NoneKnown",
			"None of its addresses is known to be somebody else's.")
	}
	var sentences []string
	for _, addr := range slices.SortedFunc(maps.Keys(taken), netip.Addr.Compare) {
		sentences = append(sentences, fmt.Sprintf("%s is %s.", addr, taken[addr]))
	}
	message := fmt.Sprintf("These addresses are not given out: %.2000s", strings.Join(sentences, " "))
	return status.Condition(object, v1alpha1.ConditionConflicts, true, ipam.ReasonAddressInUse, message)
}
