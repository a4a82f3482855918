package ipam

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

// allocate chooses an address for a Service that pins none.
func (p *planner) allocate(f family) (netip.Addr, *Refusal) {
	pools, refusal := p.eligiblePools(f)
	if refusal != nil {
		return netip.Addr{}, refusal
	}
	if addr := p.candidate(f, pools); addr.IsValid() {
		p.chosen[f] = addr
		return addr, nil
	}
	var names []string
	for _, from := range pools {
		names = append(names, from.Name)
		at := poolFamily{from.Name, f}
		if p.full[at] {
			continue
		}
		if addr, ok := p.next(from, f); ok {
			p.cursors[at] = addr
			p.chosen[f] = addr
			return addr, nil
		}
		p.full[at] = true
	}
	return netip.Addr{}, refuse(ReasonExhausted,
		"Pool %.300s has no free %s address. Add addresses, or delete a Service that holds or pins one.%s%s",
		strings.Join(names, ", "), f, p.firstTaken(f, pools), p.invalidPools())
}

// eligiblePools returns the pool that the Service or its Namespace names, or else all that assign to it unasked.
func (p *planner) eligiblePools(f family) (pools []*pool.Pool, refusal *Refusal) {
	namespaceDefault := strings.ToLower(annotation(p.namespace.Annotations, v1alpha1.AnnotationPool))
	if name := cmp.Or(p.pool, namespaceDefault); name != "" {
		named, refusal := p.named(name)
		if refusal != nil {
			return nil, refusal
		}
		if !named.HasFamily(f == ipv6) {
			return nil, refuse(ReasonNoPool, "Pool %s has no %s addresses. Add some, or name another pool.", name, f)
		}
		return []*pool.Pool{named}, nil
	}
	for _, from := range p.pools {
		if from.AutoAssign && from.Admits(p.namespace.Labels) && from.HasFamily(f == ipv6) {
			pools = append(pools, from)
		}
	}
	switch {
	case len(pools) > 0:
		return pools, nil
	case p.e.elastic():
		return nil, refuse(ReasonNoPool,
			"No AddressPool assigns %s addresses to all. Create one, or name one in spec.pool.%s", f, p.invalidPools())
	}
	return nil, refuse(ReasonNoPool,
		"No AddressPool assigns %s addresses to namespace %s. Create one, or name one with the annotation %s.%s", f,
		p.namespace.Name, v1alpha1.AnnotationPool, p.invalidPools())
}

// free reports whether nobody has, shows or waits for addr.
func (l *Ledger) free(addr netip.Addr) bool {
	return len(l.users[addr]) == 0 && !l.reserved.has(addr) && l.taken(addr) == ""
}

// next returns a free address of a pool, and the end of a second subnet only if it has no other.
func (p *planner) next(from *pool.Pool, f family) (netip.Addr, bool) {
	last := p.cursors[poolFamily{from.Name, f}]
	inner := func(addr netip.Addr) bool { return p.free(addr) && !p.subnetEndedBy(addr).IsValid() }
	if addr, ok := from.Next(f == ipv6, last, inner); ok {
		return addr, true
	}
	return from.Next(f == ipv6, last, p.free)
}

// firstTaken is a sentence on an address that the pools seem to have left, or nothing.
func (p *planner) firstTaken(f family, pools []*pool.Pool) string {
	for _, from := range pools {
		taken := p.takenOf(from)
		for _, addr := range slices.SortedFunc(maps.Keys(taken), netip.Addr.Compare) {
			if familyOf(addr) == f {
				return fmt.Sprintf(" %s is %s.", addr, taken[addr])
			}
		}
	}
	return ""
}
