package ipam

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// overwritten reports whether another load balancer has replaced the addresses that a controller of ours
// wrote, which always come with their ports. To put those back would start a fight that never ends.
func overwritten(s *corev1.Service) bool {
	ingress := s.Status.LoadBalancer.Ingress
	return len(s.Spec.Ports) > 0 && len(ingress) > 0 && len(ingress[0].Ports) == 0
}

// mustKeepShown reports whether the Service has something from another load balancer, and has asked for nothing else.
// A pin of what it shows is meant for that load balancer.
func (p *planner) mustKeepShown() bool {
	if Holds(p.service) || len(p.service.Status.LoadBalancer.Ingress) == 0 || p.pool != "" {
		return false
	}
	return !slices.ContainsFunc(p.pins.list(), func(pin netip.Addr) bool {
		return !slices.Contains(shown(p.service), pin)
	})
}

// adoptShown is chooseAll for a Service that must keep what it shows. Weir takes over all of that, or nothing.
func (p *planner) adoptShown() (addrs pair, missing, refusal *Refusal) {
	for _, ingress := range p.service.Status.LoadBalancer.Ingress {
		if ingress.IP == "" && ingress.Hostname != "" {
			return pair{}, nil, p.leave(ingress.Hostname, "is a name",
				"name a pool or pin an address, which replaces the name")
		}
	}
	addrsShown := slices.DeleteFunc(shown(p.service), func(addr netip.Addr) bool {
		return !slices.Contains(p.families, familyOf(addr))
	})
	for _, addr := range addrsShown {
		if len(p.containing(addr)) == 0 {
			return pair{}, nil, p.leave(addr.String(), "is in no AddressPool",
				"add the address to a pool, name a pool, or pin another address")
		}
		if r := p.forbids(addr); r != nil {
			p.waiting[p.e] = true
			return pair{}, nil, r
		}
	}
	addrs, missing, refusal = p.chooseAll()
	for _, addr := range addrsShown {
		if refusal == nil && addrs[familyOf(addr)] != addr {
			p.waiting[p.e] = true
			return pair{}, nil, p.leaveUnadopted(addr)
		}
	}
	return addrs, missing, refusal
}

// leaveUnadopted is for an address that a pool has, and that the Service would not get all the same.
func (p *planner) leaveUnadopted(addr netip.Addr) *Refusal {
	switch {
	case p.occupant(addr) != nil:
		return p.leave(addr.String(), "is shared with another object", "give all Services that share it, "+
			"which must be of one namespace, the same annotation "+v1alpha1.AnnotationSharedVIP+
			", or pin another address")
	case p.primary(familyOf(addr)) != nil:
		return p.leave(addr.String(), "is not the address of its shared-vip group",
			"change its key, or pin the group's address")
	}
	return p.leave(addr.String(), "is one of several in its family", "name a pool, which leaves it one of each family")
}

// leave refuses to touch what another load balancer has given the Service.
func (p *planner) leave(what, why, remedy string) *Refusal {
	reason := ReasonForeignAddress
	invalid := p.invalidPools()
	if invalid != "" { // that may be the very pool which is meant to take the address over
		reason = ReasonNoPool
	}
	return refuse(reason, "%.253s is from another load balancer and %s, so Weir leaves it alone. "+
		"To have Weir serve it, %s.%s", what, why, remedy, invalid)
}
