package v1alpha1

import (
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConditionProbing is present on a Service, an ElasticIP, a Gateway or an AddressPool while addresses that were
// chosen for it have yet to be probed. Its message lists them. No appliance serves one before it has found it free.
const ConditionProbing = Group + "/Probing"

// ConditionConflicts says whether some of an AddressPool's addresses are somebody else's.
const ConditionConflicts = "Conflicts"

// Probing returns the addresses of a ConditionProbing.
func Probing(conditions []metav1.Condition) (addrs []netip.Addr) {
	c := meta.FindStatusCondition(conditions, ConditionProbing)
	if c == nil {
		return nil
	}
	for text := range strings.FieldsSeq(c.Message) {
		if addr, err := netip.ParseAddr(text); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// SetProbing writes a ConditionProbing, or removes it if there is no address.
func SetProbing(conditions *[]metav1.Condition, addrs []netip.Addr, generation int64) {
	if len(addrs) == 0 {
		meta.RemoveStatusCondition(conditions, ConditionProbing)
		return
	}
	var texts []string
	for _, addr := range addrs {
		texts = append(texts, addr.String())
	}
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type: ConditionProbing, Status: metav1.ConditionTrue, ObservedGeneration: generation,
		Reason: "NewAddress", Message: strings.Join(texts, " "),
	})
}

// AddressProbes is what an appliance has found by asking its links for addresses, by ARP and NDP.
type AddressProbes struct {
	// How many addresses the controller wants probed.
	Asked int32 `json:"asked"` // always there, since an apply that empties an object makes it null, which is refused
	// The addresses that the controller has just chosen, and that nobody answers for.
	// +optional
	Free []string `json:"free,omitempty"`
	// The addresses of pools that another machine has. Each stays here until that stops answering.
	// +optional
	Conflicts []AddressConflict `json:"conflicts,omitempty"`
}

// An AddressConflict is an address of a pool that is in use.
type AddressConflict struct {
	// The address.
	Address string `json:"address"`
	// Who has it: a MAC address and the interface where that is heard, or the appliance itself.
	Owner string `json:"owner"`
}
