package ipam

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

// choose returns the address that the Service should have in one family.
func (p *planner) choose(f family) (netip.Addr, *Refusal) {
	held := p.held[f]
	pin := p.pins[f]
	if pin.IsValid() && p.forbids(pin) == nil {
		p.wanted[f] = pin
	}
	if primary := p.primary(f); primary != nil {
		return p.follow(primary, f)
	}
	pinnedElsewhere := pin.IsValid() && pin != held
	if held.IsValid() && !pinnedElsewhere && !p.mustLeave(held) {
		return held, nil
	}
	if pin.IsValid() {
		return p.takePin(pin)
	}
	// Before a new address comes one from another load balancer, or one reserved for a move that is not written yet.
	for _, addr := range append(shown(p.service), p.e.addrs[f]) {
		if !addr.IsValid() || familyOf(addr) != f {
			continue
		}
		if p.forbids(addr) == nil && p.occupant(addr) == nil && !p.mustReplace(addr) {
			return addr, nil
		}
	}
	return p.allocate(f)
}

// mustLeave reports whether the Service newly names a pool, and addr is not from it.
func (p *planner) mustLeave(addr netip.Addr) bool {
	return p.pool != "" && p.pool != granted(p.service, v1alpha1.ConditionPool) && !p.inNamedPool(addr)
}

func (p *planner) inNamedPool(addr netip.Addr) bool {
	return slices.ContainsFunc(p.containing(addr), func(from *pool.Pool) bool { return from.Name == p.pool })
}

func (p *planner) containing(addr netip.Addr) []*pool.Pool {
	return slices.DeleteFunc(slices.Clone(p.pools), func(from *pool.Pool) bool { return !from.Contains(addr) })
}

// takePin returns a pinned address, unless the pools forbid it or somebody else has it.
func (p *planner) takePin(pin netip.Addr) (netip.Addr, *Refusal) {
	if r := p.forbids(pin); r != nil {
		return netip.Addr{}, r
	}
	occupant := p.occupant(pin)
	if occupant == nil {
		if r := p.answeredByAnother(pin); r != nil {
			return netip.Addr{}, r
		}
		return pin, nil
	}
	kind, name := KindOf(occupant.name)
	who := "a " + kind + " in another namespace" // whose name is not this tenant's business
	if occupant.name.Namespace == p.e.name.Namespace || occupant.elastic() {
		who = kind + " " + name
	} else if p.e.elastic() {
		who = kind + " " + occupant.name.Namespace + "/" + name
	}
	return netip.Addr{}, refuse(ReasonAddressInUse,
		"%s is held by %s, and comes here when that gives it up. Otherwise pin another address.", pin, who)
}

// occupant returns an entry that has or shows addr, and neither shares it with the Service nor lets the Service have it.
func (p *planner) occupant(addr netip.Addr) *entry {
	return p.user(p.e, addr, func(other *entry) bool {
		return other.occupies(addr) && !other.shares(p.e, p.key) && !other.lends(p.e) && !other.handsOver(addr, p.e)
	})
}

// forbids says why the pools do not let the Service have addr.
func (p *planner) forbids(addr netip.Addr) *Refusal {
	if p.reserved.forSNAT(addr) {
		return refuse(ReasonAddressInUse, "%s is kept for the appliances' source NAT. Pin another address.", addr)
	}
	if owner := p.owner(addr); owner != "" {
		return refuse(ReasonAddressInUse, "%s is %s. Pin another address.", addr, owner)
	}
	pools := p.containing(addr)
	if p.pool != "" {
		named, r := p.named(p.pool)
		if r == nil && !named.Contains(addr) {
			r = refuse(ReasonNotInPool, "Pool %s does not offer %s. Pin one of its addresses, or name another pool.",
				named.Name, addr)
		}
		return r
	}
	if len(pools) == 0 {
		return refuse(ReasonNotInPool,
			"No AddressPool offers %s. Pin an address from a pool, or have this one added to a pool.%s", addr,
			p.invalidPools())
	}
	if !slices.ContainsFunc(pools, p.admits) && !p.borrows(addr) {
		return p.notAllowed(pools[0])
	}
	return nil
}

// admits reports whether the Service may ask a pool for an address. An ElasticIP is the operator's, who may ask for any.
func (p *planner) admits(from *pool.Pool) bool {
	return p.e.elastic() || from.Admits(p.namespace.Labels)
}

// invalidPools is a sentence to add where an invalid pool may be the real cause.
func (p *planner) invalidPools() string {
	if i := slices.IndexFunc(p.pools, func(from *pool.Pool) bool { return from.Err != nil }); i >= 0 {
		return " But first see pool " + p.pools[i].Name + ", which is invalid and offers nothing."
	}
	return ""
}

func (p *planner) notAllowed(from *pool.Pool) *Refusal {
	return refuse(ReasonNotAllowed, "The namespaceSelector of pool %s does not match namespace %s. "+
		"Have the namespace labelled, or use another pool.", from.Name, p.namespace.Name)
}

// named returns a pool by its name, if the Service may use it.
func (p *planner) named(name string) (*pool.Pool, *Refusal) {
	i := slices.IndexFunc(p.pools, func(from *pool.Pool) bool { return from.Name == name })
	switch {
	case i < 0 && p.e.elastic():
		return nil, refuse(ReasonBadPool, "There is no AddressPool %.60q. Create it, or correct spec.pool.", name)
	case i < 0:
		return nil, refuse(ReasonBadPool,
			"There is no AddressPool %.60q. Create it, or correct the annotation %s on the Service or its Namespace.",
			name, v1alpha1.AnnotationPool)
	case p.pools[i].Err != nil:
		return nil, refuse(ReasonBadPool, "Pool %s is invalid. Fix it: %v", name, p.pools[i].Err)
	case !p.admits(p.pools[i]):
		return nil, p.notAllowed(p.pools[i])
	}
	return p.pools[i], nil
}
