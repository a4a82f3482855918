package ipam

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Services of one namespace that have the same shared-vip key are a group, and share their addresses.

// members returns the other members of the group that the Service asks to be in.
func (p *planner) members() []*entry {
	return p.groups.without(types.NamespacedName{Namespace: p.e.name.Namespace, Name: p.key}, p.e)
}

// primary returns the member that decides the group's address in a family, which is the one that got it first.
// It returns nil if that is this Service, or if no member has an address.
func (p *planner) primary(f family) (found *entry) {
	for _, other := range p.members() {
		has := other.addrs[f].IsValid() && !p.mustReplace(other.addrs[f])
		if other.rank != 0 && has && (found == nil || other.rank < found.rank) {
			found = other
		}
	}
	ranked := p.held[f].IsValid() && p.key == p.e.key && p.e.rank != 0
	if found != nil && ranked && p.e.rank < found.rank {
		return nil
	}
	return found
}

// follow returns the primary's address, unless the Service asks for another.
func (p *planner) follow(primary *entry, f family) (netip.Addr, *Refusal) {
	addr := primary.addrs[f]
	const prefix = "The shared address is %s, as Service %s has it, and "
	if pin := p.pins[f]; pin.IsValid() && pin != addr {
		return netip.Addr{}, refuse(ReasonSharingConflict, prefix+"not %s. Pin the same address on both.", addr,
			primary.name.Name, pin)
	}
	newFromOtherPool := p.pool != "" && addr != p.held[f] && !p.inNamedPool(addr)
	if p.mustLeave(addr) || newFromOtherPool {
		return netip.Addr{}, refuse(ReasonSharingConflict, prefix+"is not from pool %.60q. Name the same pool on both.",
			addr, primary.name.Name, p.pool)
	}
	return addr, nil
}

// rankFor returns the Service's rank in its group once it has addrs. A member whose addresses are not the group's
// loses its rank, or else a restart could move the others to them. It gets a new rank once its request is granted.
func (p *planner) rankFor(addrs pair, granted bool) int {
	if p.e.rank != 0 && p.key == p.e.key && !addrs.empty() && !p.differsFromGroup(addrs) {
		return p.e.rank
	}
	if granted {
		return p.nextRank()
	}
	return 0
}

func (l *Ledger) nextRank() int {
	l.ranks++
	return l.ranks
}

func (p *planner) differsFromGroup(addrs pair) bool {
	return slices.ContainsFunc(addrs.list(), func(addr netip.Addr) bool {
		primary := p.primary(familyOf(addr))
		return primary != nil && !primary.has(addr)
	})
}

// foreignMember refuses a group that has a member of another class.
func (p *planner) foreignMember() *Refusal {
	foreign := slices.DeleteFunc(p.members(), func(other *entry) bool { return !other.foreign })
	if len(foreign) == 0 {
		return nil
	}
	return refuse(ReasonForeignMember, "Service %s has the shared-vip key %.60q but is of another load balancer "+
		"class, so the whole group is down. Delete that Service, or remove its annotation.",
		slices.MinFunc(foreign, byAge).name.Name, p.key)
}
