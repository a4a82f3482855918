package ipam

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// An entry is one LoadBalancer Service, or a Claimant.
type entry struct {
	name      types.NamespacedName
	uid       types.UID
	created   time.Time
	queued    bool     // it has been queued, and not planned since
	borrowers []string // the namespaces that may use its address, if it is a reservation
	claim
}

// A claim is all that an entry has, or waits for.
type claim struct {
	key     string // of its shared-vip group
	foreign bool   // it is of another class
	rank    int    // the order in which the members of a group got its address; zero until then

	addrs   pair   // all entries that have one address are of one group
	written pair   // addrs, as of the last write that is known to have happened
	ports   []port // those that are its own on addrs

	stale        []netip.Addr // it has given these up, but its status may still show them
	foreignAddrs []netip.Addr // it shows these from another load balancer
	wanted       pair         // pinned addresses that it waits for
	candidates   pair         // these are chosen for it, and are being probed

	// gateway is the Gateway that its labels name, which may take over foreignAddrs.
	gateway types.NamespacedName
}

// occupied lists the addresses that its status shows, or may show.
func (c claim) occupied() []netip.Addr { return slices.Concat(c.addrs.list(), c.stale, c.foreignAddrs) }

// involved adds to those the addresses that it waits for.
func (c claim) involved() []netip.Addr {
	return slices.Concat(c.occupied(), c.wanted.list(), c.candidates.list())
}

// sameForGroup reports whether two claims look the same to the other members of a group.
func (c claim) sameForGroup(other claim) bool {
	return c.key == other.key && c.foreign == other.foreign && c.rank == other.rank &&
		c.addrs == other.addrs && slices.Equal(c.ports, other.ports)
}

// loses reports whether old has an address that next lacks.
func loses(old, next []netip.Addr) bool {
	return slices.ContainsFunc(old, func(addr netip.Addr) bool { return !slices.Contains(next, addr) })
}

func (e *entry) group() types.NamespacedName {
	return types.NamespacedName{Namespace: e.name.Namespace, Name: e.key}
}

func (e *entry) has(addr netip.Addr) bool { return e.addrs[familyOf(addr)] == addr }

func (e *entry) occupies(addr netip.Addr) bool {
	return e.has(addr) || slices.Contains(e.stale, addr) || slices.Contains(e.foreignAddrs, addr)
}

// handsOver reports whether to is the Gateway that may take addr over from e.
func (e *entry) handsOver(addr netip.Addr, to *entry) bool {
	return e.gateway == to.name && slices.Contains(e.foreignAddrs, addr)
}

// shares reports whether e is in the group that other would be in under key.
func (e *entry) shares(other *entry, key string) bool {
	return key != "" && e.key == key && e.name.Namespace == other.name.Namespace
}

func byAge(a, b *entry) int {
	return cmp.Or(
		a.created.Compare(b.created),
		cmp.Compare(a.name.Namespace, b.name.Namespace),
		cmp.Compare(a.name.Name, b.name.Name),
	)
}

type index[K netip.Addr | types.NamespacedName] map[K][]*entry

func (x index[K]) add(key K, e *entry) { x[key] = append(x[key], e) }

func (x index[K]) remove(key K, e *entry) {
	x[key] = slices.DeleteFunc(x[key], func(other *entry) bool { return other == e })
	if len(x[key]) == 0 {
		delete(x, key)
	}
}

// without returns a copy of the entries at key, but for e.
func (x index[K]) without(key K, e *entry) []*entry {
	return slices.DeleteFunc(slices.Clone(x[key]), func(other *entry) bool { return other == e })
}
