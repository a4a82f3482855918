package policies

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/fleet"
	"github.com/weir-lb/weir/k8s/internal/policy"
)

const reasonAccepted = "Accepted"

// An acceptance is what the Accepted condition of a policy says.
type acceptance struct {
	reason, message string
	warning         string // follows the message of a policy that applies, but not as its owner expects
}

// accept decides for one of a Service's policies.
func accept(p, winner *v1alpha1.ServicePolicy, scope string, bgp fleet.BGP) acceptance {
	settings, invalid := policy.Read(p, model.DefaultTiming(), bgp.Allowed)
	switch {
	case p != winner:
		const format = "Policy %s targets the same Service and comes first, so this one is ignored. " +
			"Merge the two, or delete one."
		return acceptance{reason: "Conflicted", message: fmt.Sprintf(format, winner.Name)}
	case invalid != nil:
		return acceptance{reason: "Invalid", message: explainInvalid(invalid, settings)}
	case scope == "":
		const format = "Namespace %s has no Service %s of type LoadBalancer and of Weir's class. " +
			"Create it, or correct spec.targetRef."
		return acceptance{reason: "TargetNotFound", message: fmt.Sprintf(format, p.Namespace, p.Spec.TargetRef.Name)}
	}
	return acceptance{
		reason:  reasonAccepted,
		message: fmt.Sprintf("The policy applies to %s.", scope),
		warning: unknownPeers(settings.Template.Route.Peers, bgp),
	}
}

// explainInvalid says what is wrong with a policy, and which of its restrictions hold all the same.
func explainInvalid(err error, left policy.Settings) string {
	message := fmt.Sprintf("Nothing of the policy applies until this is fixed: %v.", err)
	if len(left.Template.Route.Peers) > 0 {
		message += " Its limit to bgp.peers holds."
	}
	if left.FirewallInvalid {
		message += " The last valid firewall stays, and an appliance that has not yet served the Service lets nobody in."
	} else if left.FlowPolicy != nil {
		message += " Its firewall holds."
	}
	return message
}

// unknownPeers returns a sentence on those of a route's peers that do not exist, or nothing.
func unknownPeers(peers []netip.Addr, bgp fleet.BGP) string {
	unknown := slices.DeleteFunc(slices.Clone(peers), func(addr netip.Addr) bool { return bgp.Peers[addr] })
	if len(unknown) == 0 {
		return ""
	}
	effect := "that matches nothing"
	if len(unknown) == len(peers) {
		effect = "the route goes to nobody"
	}
	return fmt.Sprintf(" But no BGP peer has an address in %.300s, so %s. Correct spec.bgp.peers, or add the peer.",
		fmt.Sprint(unknown), effect)
}
