package served

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A verdict is the condition Served. The zero one is its absence.
type verdict struct {
	status          metav1.ConditionStatus
	reason, message string
}

// servedVerdict names no appliance, so that a failover changes no Service.
var servedVerdict = verdict{
	metav1.ConditionTrue, v1alpha1.ReasonServed, "An appliance draws its traffic, and has backends for every port.",
}

func unserved(reason, message string) verdict {
	status := metav1.ConditionFalse
	if reason == v1alpha1.ReasonPending {
		status = metav1.ConditionUnknown
	}
	return verdict{status, reason, fmt.Sprintf("%.2000s", message)}
}

var failureAdvice = map[string]string{
	v1alpha1.ReasonNoEndpoints: "No endpoint is ready, so clients are refused. " +
		"See the pods, and what selects them.",
	v1alpha1.ReasonBackendsUnreachable: "No backend can be reached. " +
		"Route the appliance to them, or use backends: nodePorts.",
	v1alpha1.ReasonBackendsUnhealthy: "No backend passes its probe. " +
		"See that they listen on that port, and that the appliance gets through.",
	v1alpha1.ReasonBackendsDrained: "Its backends are drained. Run 'weir undrain' for one.",
	v1alpha1.ReasonPending:         "Its backends have yet to answer.",
}

// failure returns the zero verdict if the appliance has backends for an origin.
func (r *report) failure(origin string, addr netip.Addr) verdict {
	if f, failed := r.failures[origin]; failed {
		return unserved(f.Reason, fmt.Sprintf("%s Appliance %s: %s.", failureAdvice[f.Reason], r.Name, f.Message))
	}
	for _, f := range r.unnamed {
		if f.addrs.Contains(addr) {
			return unserved(f.reason,
				fmt.Sprintf("%s Run 'weir backends' on an appliance, and see %s.", failureAdvice[f.reason], addr))
		}
	}
	return verdict{}
}

// judge says whether an object's addresses are served.
func (all reports) judge(origin string, addrs []netip.Addr) verdict {
	if len(all) == 0 {
		return unserved(v1alpha1.ReasonNoAppliance,
			"No appliance is running and reporting. Start one; see 'kubectl get appliances'.")
	}
	if sentences := all.problems(origin); sentences != "" {
		return unserved(v1alpha1.ReasonNotForwarded, sentences)
	}
	for _, addr := range addrs {
		if v := all.judgeAddress(origin, addr); v != servedVerdict {
			return v
		}
	}
	return servedVerdict
}

// problems says what appliances leave out of an object, each thing once.
func (all reports) problems(origin string) string {
	var said, sentences []string
	for _, r := range all {
		for _, message := range r.problems[origin] {
			if !slices.Contains(said, message) {
				said = append(said, message)
				sentences = append(sentences, fmt.Sprintf("Appliance %s: %s.", r.Name, message))
			}
		}
	}
	return strings.Join(sentences, " ")
}

// judgeAddress counts only the backends of the appliances that draw its traffic: a backup's are of no help to a client.
func (all reports) judgeAddress(origin string, addr netip.Addr) verdict {
	announced := false
	for _, r := range all {
		if !r.announced.Contains(addr) {
			continue
		}
		if v := r.failure(origin, addr); v.reason != "" {
			return v
		}
		announced = true
	}
	if announced {
		return servedVerdict
	}
	return all.whyUnannounced(origin, addr)
}

func (all reports) whyUnannounced(origin string, addr netip.Addr) verdict {
	if slices.ContainsFunc(all, func(r *report) bool { return r.Status.Serving == nil }) {
		return verdict{} // an earlier version may serve it, and does not say
	}
	inService := slices.DeleteFunc(slices.Clone(all), func(r *report) bool { return r.Status.Drain != "" })
	if len(inService) == 0 {
		return unserved(v1alpha1.ReasonAppliancesDrained,
			"Every appliance is drained. Run 'weir undrain' on one, or remove its spec.drain.")
	}
	i := slices.IndexFunc(inService, func(r *report) bool {
		return r.withheld.Contains(addr) || r.unrouted.Contains(addr)
	})
	if i < 0 {
		return unserved(v1alpha1.ReasonPending,
			fmt.Sprintf("No appliance has reported %s yet. See 'kubectl get appliances -o wide'.", addr))
	}
	r := inService[i]
	if v := r.failure(origin, addr); v.reason != "" { // a failure withdraws the route
		return v
	}
	if r.unrouted.Contains(addr) {
		return verdict{metav1.ConditionUnknown, v1alpha1.ReasonNotAnnounced, fmt.Sprintf(
			"%s is in no appliance's subnet, BGP does not announce it, and no traffic has come for it. "+
				"If the router has its subnet on the appliances' link, set 'protocol: layer2' in its pool. "+
				"Otherwise give the router a route to an appliance, add a BGP peer, or use a pool in their subnet.", addr)}
	}
	message := fmt.Sprintf("Nobody answers ARP or NDP for %s, and no BGP peer has its route. "+
		"See the VRRP roles and the BGP sessions in 'kubectl get appliances', and 'weir vips' on one.", addr)
	ready := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionReady)
	if ready != nil && ready.Status == metav1.ConditionFalse {
		message += fmt.Sprintf(" Appliance %s is not ready: %s.", r.Name, ready.Message)
	}
	return unserved(v1alpha1.ReasonNotAnnounced, message)
}
