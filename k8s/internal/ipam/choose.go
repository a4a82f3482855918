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

// choose returns the address that the Service should have in one family.
func (p *planner) choose(f family) (netip.Addr, *Refusal) {
	held, pin := p.held[f], p.pins[f]
	if pin.IsValid() && p.permit(pin) == nil {
		p.wishes[f] = pin
	}
	if senior := p.senior(f); senior != nil {
		return p.follow(senior, f)
	}
	if held.IsValid() && cmp.Or(pin, held) == held && !p.mustLeave(held) {
		return held, nil
	}
	if pin.IsValid() {
		return p.take(pin)
	}
	// One that another load balancer gave it, or that is reserved for a move which is yet to be written.
	for _, addr := range append(shown(p.service), p.e.addrs[f]) {
		if addr.IsValid() && familyOf(addr) == f && p.permit(addr) == nil && p.occupant(addr) == nil && !p.failedTrial(addr) {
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

// senior returns the member that decides the group's address, unless that is this one.
func (p *planner) senior(f family) (found *entry) {
	for _, other := range p.members() {
		has := other.addrs[f].IsValid() && !p.failedTrial(other.addrs[f])
		if other.rank != 0 && has && (found == nil || other.rank < found.rank) {
			found = other
		}
	}
	if found != nil && p.held[f].IsValid() && p.key == p.e.key && p.e.rank != 0 && p.e.rank < found.rank {
		return nil
	}
	return found
}

func (p *planner) follow(senior *entry, f family) (netip.Addr, *Refusal) {
	addr := senior.addrs[f]
	const prefix = "The shared address is %s, as Service %s has it, and "
	if pin := p.pins[f]; pin.IsValid() && pin != addr {
		return netip.Addr{}, refuse(ReasonSharingConflict, prefix+"not %s. Pin the same address on both.", addr, senior.name.Name, pin)
	}
	if p.mustLeave(addr) || p.pool != "" && addr != p.held[f] && !p.inNamedPool(addr) {
		return netip.Addr{}, refuse(ReasonSharingConflict, prefix+"is not from pool %.60q. Name the same pool on both.", addr, senior.name.Name, p.pool)
	}
	return addr, nil
}

func (p *planner) take(pin netip.Addr) (netip.Addr, *Refusal) {
	if r := p.permit(pin); r != nil {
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
	return netip.Addr{}, refuse(ReasonAddressInUse, "%s is held by %s, and comes here when that gives it up. Otherwise pin another address.", pin, who)
}

// occupant returns a Service outside the group that has or shows addr.
func (p *planner) occupant(addr netip.Addr) *entry {
	return p.user(p.e, addr, func(other *entry) bool {
		return other.occupies(addr) && !other.shares(p.e, p.key) && !other.lends(p.e) && !other.bequeaths(addr, p.e)
	})
}

// permit says why the pools do not let the Service have addr.
func (p *planner) permit(addr netip.Addr) *Refusal {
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
			r = refuse(ReasonNotInPool, "Pool %s does not offer %s. Pin one of its addresses, or name another pool.", named.Name, addr)
		}
		return r
	}
	if len(pools) == 0 {
		return refuse(ReasonNotInPool, "No AddressPool offers %s. Pin an address from a pool, or have this one added to a pool.%s", addr, p.invalidPools())
	}
	if !slices.ContainsFunc(pools, p.admits) && !p.borrows(addr) {
		return p.notAllowed(pools[0])
	}
	return nil
}

// admits reports whether a pool gives to those who ask for it. An ElasticIP is the operator's, who may ask for any.
func (p *planner) admits(from *pool.Pool) bool {
	return p.e.elastic() || from.Admits(p.namespace.Labels)
}

// invalidPools is a sentence to add where one of those may be the real cause.
func (p *planner) invalidPools() string {
	if i := slices.IndexFunc(p.pools, func(from *pool.Pool) bool { return from.Err != nil }); i >= 0 {
		return " But first see pool " + p.pools[i].Name + ", which is invalid and offers nothing."
	}
	return ""
}

func (p *planner) notAllowed(from *pool.Pool) *Refusal {
	return refuse(ReasonNotAllowed, "The namespaceSelector of pool %s does not match namespace %s. Have the namespace labelled, or use another pool.", from.Name, p.namespace.Name)
}

func (p *planner) named(name string) (*pool.Pool, *Refusal) {
	i := slices.IndexFunc(p.pools, func(from *pool.Pool) bool { return from.Name == name })
	switch {
	case i < 0 && p.e.elastic():
		return nil, refuse(ReasonBadPool, "There is no AddressPool %.60q. Create it, or correct spec.pool.", name)
	case i < 0:
		return nil, refuse(ReasonBadPool, "There is no AddressPool %.60q. Create it, or correct the annotation %s on the Service or its Namespace.", name, v1alpha1.AnnotationPool)
	case p.pools[i].Err != nil:
		return nil, refuse(ReasonBadPool, "Pool %s is invalid. Mend it: %v", name, p.pools[i].Err)
	case !p.admits(p.pools[i]):
		return nil, p.notAllowed(p.pools[i])
	}
	return p.pools[i], nil
}

func (p *planner) allocate(f family) (netip.Addr, *Refusal) {
	pools := slices.DeleteFunc(slices.Clone(p.pools), func(from *pool.Pool) bool {
		return !from.AutoAssign || !from.Admits(p.namespace.Labels) || !from.HasFamily(f == ipv6)
	})
	if name := cmp.Or(p.pool, strings.ToLower(annotation(p.namespace.Annotations, v1alpha1.AnnotationPool))); name != "" {
		named, r := p.named(name)
		if r != nil {
			return netip.Addr{}, r
		}
		if pools = []*pool.Pool{named}; !named.HasFamily(f == ipv6) {
			return netip.Addr{}, refuse(ReasonNoPool, "Pool %s has no %s addresses. Add some, or name another pool.", name, f)
		}
	}
	if len(pools) == 0 && p.e.elastic() {
		return netip.Addr{}, refuse(ReasonNoPool, "No AddressPool assigns %s addresses to all. Create one, or name one in spec.pool.%s", f, p.invalidPools())
	} else if len(pools) == 0 {
		return netip.Addr{}, refuse(ReasonNoPool, "No AddressPool assigns %s addresses to namespace %s. Create one, or name one with the annotation %s.%s", f, p.namespace.Name, v1alpha1.AnnotationPool, p.invalidPools())
	}

	if addr := p.candidate(f, pools); addr.IsValid() {
		p.chosen[f] = addr
		return addr, nil
	}
	var names []string
	for _, from := range pools {
		if at := (poolFamily{from.Name, f}); !p.full[at] {
			addr, ok := p.next(from, f)
			if ok {
				p.cursors[at], p.chosen[f] = addr, addr
				return addr, nil
			}
			p.full[at] = true
		}
		names = append(names, from.Name)
	}
	return netip.Addr{}, refuse(ReasonExhausted, "Pool %.300s has no free %s address. Add addresses, or delete a Service that holds or pins one.%s%s",
		strings.Join(names, ", "), f, p.firstTaken(f, pools), p.invalidPools())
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
