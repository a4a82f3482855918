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

// Adopt takes in what services and guests hold, which must be all of them and current. From
// then on wake, which must not block, is called for each that should be planned.
func (l *Ledger) Adopt(services []corev1.Service, wake func(types.NamespacedName), guests ...Claimant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries, doubts := make(map[*entry]*corev1.Service), make(map[*entry]int)
	for i := range services {
		if s := &services[i]; s.Spec.Type == corev1.ServiceTypeLoadBalancer {
			e := l.entry(s)
			entries[e], doubts[e] = s, doubt(s)
		}
	}
	for _, g := range guests {
		s := g.service(l.class)
		e := l.entry(s)
		entries[e], e.borrowers = s, g.Borrowers
	}
	for _, e := range slices.SortedFunc(maps.Keys(entries), func(a, b *entry) int { return cmp.Or(doubts[a]-doubts[b], byAge(a, b)) }) {
		l.adopt(e, entries[e])
	}
	l.wake = wake
	l.rouseAll(maps.Values(l.entries))
}

// doubt orders Services that show one address, or that disagree about a shared one.
func doubt(s *corev1.Service) int {
	key, ready := readRequest(s).key, meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionServiceReady)
	switch {
	case key != granted(s, v1alpha1.ConditionShared):
		return 2
	case ready == nil || ready.Reason == ReasonSharingConflict:
		return 1
	}
	return 0
}

func (l *Ledger) adopt(e *entry, s *corev1.Service) {
	r := readRequest(s)
	c := claim{key: r.key, foreign: !l.class.Owns(s), heir: r.gateway}
	for _, addr := range shown(s) {
		if f := familyOf(addr); !Holds(s) {
			c.theirs = append(c.theirs, addr)
		} else if !c.foreign && !c.addrs[f].IsValid() && l.rival(e, r.key, addr) == nil {
			c.addrs[f] = addr
			if slices.Contains(v1alpha1.Probing(s.Status.Conditions), addr) {
				l.trials[addr] = true
			}
		} else {
			c.showing = append(c.showing, addr)
		}
	}
	if !c.foreign {
		c.wishes = r.pins
	}
	if c.written = c.addrs; c.addrs != (pair{}) {
		for _, status := range s.Status.LoadBalancer.Ingress[0].Ports {
			refused := status.Error != nil && *status.Error != v1alpha1.PortGroupDown
			if p := (port{status.Port, status.Protocol}); !refused && l.portOwner(e, c.addrs, p) == nil {
				c.ports = append(c.ports, p)
			}
		}
		if r.key == granted(s, v1alpha1.ConditionShared) {
			l.ranks++
			c.rank = l.ranks
		}
	}
	l.set(e, c)
}
