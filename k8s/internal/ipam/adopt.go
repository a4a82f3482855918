package ipam

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Adopt takes in what services and claimants hold, which must be all of them and current. From
// then on enqueue, which must not block, is called for each object that should be planned.
func (l *Ledger) Adopt(services []corev1.Service, enqueue func(types.NamespacedName), claimants ...Claimant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	type adoption struct {
		entry   *entry
		service *corev1.Service
		order   int
	}
	var all []adoption
	for i := range services {
		if s := &services[i]; s.Spec.Type == corev1.ServiceTypeLoadBalancer {
			all = append(all, adoption{l.entry(s), s, adoptionOrder(s)})
		}
	}
	for _, c := range claimants {
		s := c.service(l.class)
		e := l.entry(s)
		e.borrowers = c.Borrowers
		all = append(all, adoption{entry: e, service: s})
	}
	slices.SortFunc(all, func(a, b adoption) int { return cmp.Or(a.order-b.order, byAge(a.entry, b.entry)) })
	for _, a := range all {
		l.adopt(a.entry, a.service)
	}
	l.enqueue = enqueue
	l.requeue(maps.Values(l.entries))
}

// adoptionOrder decides among Services that show one address, or that disagree about a shared one.
// The lowest comes first, and keeps what it shows. A Service that has changed its key comes last.
func adoptionOrder(s *corev1.Service) int {
	ready := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionServiceReady)
	switch {
	case readRequest(s).key != granted(s, v1alpha1.ConditionShared):
		return 2
	case ready == nil || ready.Reason == ReasonSharingConflict:
		return 1
	}
	return 0
}

func (l *Ledger) adopt(e *entry, s *corev1.Service) {
	r := readRequest(s)
	c := claim{key: r.key, foreign: !l.class.Owns(s), gateway: r.gateway}
	for _, addr := range shown(s) {
		f := familyOf(addr)
		switch {
		case !Holds(s):
			c.foreignAddrs = append(c.foreignAddrs, addr)
		case c.foreign || c.addrs[f].IsValid() || l.otherHolder(e, r.key, addr) != nil:
			c.stale = append(c.stale, addr)
		default:
			c.addrs[f] = addr
			if slices.Contains(v1alpha1.Probing(s.Status.Conditions), addr) {
				l.provisional[addr] = true
			}
		}
	}
	if !c.foreign {
		c.wanted = r.pins
	}
	c.written = c.addrs
	if !c.addrs.empty() {
		c.ports = l.adoptPorts(e, c.addrs, s.Status.LoadBalancer.Ingress[0].Ports)
		if r.key == granted(s, v1alpha1.ConditionShared) {
			c.rank = l.nextRank()
		}
	}
	l.set(e, c)
}

// adoptPorts returns the ports that a status shows as granted, and that no earlier Service has on addrs.
func (l *Ledger) adoptPorts(e *entry, addrs pair, shown []corev1.PortStatus) (ports []port) {
	for _, s := range shown {
		p := port{s.Port, s.Protocol}
		refused := s.Error != nil && *s.Error != v1alpha1.PortGroupDown
		if !refused && l.portOwner(e, addrs, p) == nil {
			ports = append(ports, p)
		}
	}
	return ports
}
