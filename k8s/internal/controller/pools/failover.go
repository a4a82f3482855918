package pools

import (
	"fmt"
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/status"
	"github.com/weir-lb/weir/k8s/internal/ipam"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

const reasonNoInstance = "InstanceNotFound"

// placeInGroup writes the built-in VRRP group in a pool's status, with the addresses for source NAT that the pool
// needs there. It returns the Failover condition, which says who answers for the pool's addresses.
func (r *Reconciler) placeInGroup(object *v1alpha1.AddressPool, p *pool.Pool, links []netip.Prefix) metav1.Condition {
	named := r.instances.FirstGroup(p.Instance)
	var snat, candidates []netip.Addr
	if named.Exists || r.builtIn.ID == 0 {
		r.ledger.SetSNAT(p.Name, nil)
	} else {
		snat, candidates = r.ledger.ReserveSNAT(p, links)
	}
	object.Status.VRRP = new(r.builtIn)
	for _, addr := range snat {
		object.Status.VRRP.SNATAddresses = append(object.Status.VRRP.SNATAddresses, v1alpha1.Address(addr.String()))
	}
	v1alpha1.SetProbing(&object.Status.Conditions, candidates, object.Generation)

	failover := func(holds bool, reason, format string, args ...any) metav1.Condition {
		return status.Condition(object, v1alpha1.ConditionFailover, holds, reason, fmt.Sprintf(format, args...))
	}
	onLink := p.Touches(links)
	switch {
	case named.Exists && !named.Electable:
		return failover(false, "NoAppliance", "No appliance can be master of the first group of KeepalivedInstance "+
			"%s, so none answers for its addresses. See that object's status.", p.Instance)
	case named.Exists:
		return failover(true, "KeepalivedInstance", "Its addresses follow the first group of KeepalivedInstance %s.",
			p.Instance)
	case p.Instance != "":
		return failover(false, reasonNoInstance, "No KeepalivedInstance %q has a group that runs, "+
			"so the pool is treated as one that names none. Create or fix that.", p.Instance)
	case r.builtIn.ID == 0:
		return failover(false, "Disabled",
			"The built-in VRRP group is turned off, so every appliance answers for the addresses on its links.")
	case !onLink && (p.Layer2 || r.fleet.Probes().Unrouted):
		return failover(true, "SecondSubnet", "No appliance has an address in its subnet. The master of VRRP group %d "+
			"answers for its addresses on all its links, so a router may have that subnet there, or a route to it.",
			r.builtIn.ID)
	case len(candidates) > 0:
		return failover(false, ipam.ReasonProbing,
			"Its addresses for source NAT wait until an appliance has made sure that no machine has them.")
	case !onLink:
		return failover(true, "Routed",
			"No appliance reports a link that has its addresses, so they need routes, as by BGP.")
	case len(snat) == 0:
		return failover(false, "NoSNATAddress", "The master of VRRP group %d answers for its addresses, "+
			"but it has none to spare for source NAT, so fullnat connections may end with their appliance. Add one.",
			r.builtIn.ID)
	}
	return failover(true, "BuiltIn", "The master of VRRP group %d answers for its addresses.", r.builtIn.ID)
}
