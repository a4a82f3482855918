package ipam

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

// An address that the Ledger chooses may be some machine's, which only an appliance on its link can tell.
// Until one has, it is a candidate: reserved, and not given. If no appliance can be asked, it is given
// provisionally: appliances probe it before they serve it, and it is replaced if it is in use.
// An address that is pinned or adopted is not probed, since the last load balancer may still answer for it.
// But a new pin waits while its address is already known to be in use.

// Probes is what the running appliances have to say.
type Probes struct {
	// AnyRunning says that some appliance runs.
	AnyRunning bool
	// The next three say for which addresses an appliance that can probe would answer ARP or NDP.
	Links    []netip.Prefix // for those in these subnets
	Layer2   bool           // for those of layer-2 pools
	Unrouted bool           // for all, since it has no BGP peer

	Free  map[netip.Addr]bool
	InUse map[netip.Addr]string // by whom
}

// A candidate is given provisionally after so many calls of Tick, since its appliances may be dead or cut off.
const probeTimeoutTicks = 5

// SetProbes replaces the appliances' findings. The Ledger keeps the maps.
func (l *Ledger) SetProbes(next Probes) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if reflect.DeepEqual(next, l.probes) {
		return false
	}
	old := l.probes
	l.probes = next
	concerned := slices.Collect(maps.Keys(l.provisional))
	for e := range l.probing {
		concerned = append(concerned, e.candidates.list()...)
	}
	if old.sameFleet(next) { // findings come in small batches, while thousands may wait for theirs
		concerned = slices.DeleteFunc(concerned, func(addr netip.Addr) bool {
			return old.Free[addr] == next.Free[addr] && old.InUse[addr] == next.InUse[addr]
		})
	}
	l.requeueUsers(concerned)
	return true
}

// sameFleet reports whether two differ in nothing but their findings.
func (p Probes) sameFleet(other Probes) bool {
	return p.AnyRunning == other.AnyRunning && p.Layer2 == other.Layer2 && p.Unrouted == other.Unrouted &&
		slices.Equal(p.Links, other.Links)
}

// Tick is to be called every second.
func (l *Ledger) Tick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	var overdue []*entry
	for e := range l.probing {
		l.probing[e]++
		if l.probing[e] == probeTimeoutTicks {
			overdue = append(overdue, e)
		}
	}
	l.requeue(slices.Values(overdue))
}

// unverified reports whether addr might yet turn out to be in use.
func (l *Ledger) unverified(addr netip.Addr) bool {
	return !l.probes.Free[addr] && (!l.probes.AnyRunning || l.answered(addr))
}

// answered reports whether ARP or NDP would be answered for addr.
func (l *Ledger) answered(addr netip.Addr) bool {
	p := &l.probes
	onLink := slices.ContainsFunc(p.Links, func(link netip.Prefix) bool { return link.Contains(addr) })
	layer2 := slices.ContainsFunc(l.pools, func(from *pool.Pool) bool { return from.Layer2 && from.Contains(addr) })
	return onLink || p.Unrouted || p.Layer2 && layer2
}

// taken says why an address that Weir does not serve yet is somebody else's, or nothing.
func (l *Ledger) taken(addr netip.Addr) string {
	if owner := l.owner(addr); owner != "" {
		return owner
	}
	if user := l.probes.InUse[addr]; user != "" {
		return "in use by " + user
	}
	return ""
}

// answeredByAnother refuses a pin while a machine is known to answer for it. An address that an object
// of the cluster shows is being taken over or lent, and so its last holder is expected to answer.
func (p *planner) answeredByAnother(pin netip.Addr) *Refusal {
	user := p.probes.InUse[pin]
	shows := func(e *entry) bool { return e.occupies(pin) }
	inherited := slices.Contains(shown(p.service), pin) || slices.ContainsFunc(p.users[pin], shows)
	if user == "" || p.probes.Free[pin] || inherited {
		return nil
	}
	return refuse(ReasonAddressInUse,
		"%s is in use by %s. It comes here when that machine gives it up. Otherwise pin another address.", pin, user)
}

// mustReplace reports whether a provisional address has turned out to be somebody else's. An appliance that has found
// it free serves it, and may be the one that another hears.
func (l *Ledger) mustReplace(addr netip.Addr) bool {
	inUse := l.probes.InUse[addr] != "" && !l.probes.Free[addr]
	return l.provisional[addr] && (inUse || l.owner(addr) != "")
}

// recallProvisional marks an address as provisional again. A stale copy of a Service may still show one
// that the Ledger has replaced and forgotten.
func (p *planner) recallProvisional() {
	for _, addr := range v1alpha1.Probing(p.service.Status.Conditions) {
		if len(p.users[addr]) == 0 && slices.Contains(shown(p.service), addr) {
			p.provisional[addr] = true
		}
	}
}

// settleProvisional returns the address that the Service may keep in a family, if any.
// It drops a provisional address that is in use, and confirms one that is free or pinned.
func (p *planner) settleProvisional(f family) netip.Addr {
	addr := p.keepable(f)
	switch {
	case !p.provisional[addr]:
	case addr != p.pins[f] && p.mustReplace(addr):
		p.skip(addr)
		return netip.Addr{}
	case addr == p.pins[f] || !p.unverified(addr):
		delete(p.provisional, addr)
		p.requeue(slices.Values(p.users.without(addr, p.e)))
	}
	return addr
}

func (p *planner) skip(addr netip.Addr) {
	p.skipped = append(p.skipped, addr.String()+" is "+p.taken(addr)+", so another address is chosen.")
}

// candidate returns the address that the Service or its group is waiting for, if one of the pools can still give it.
func (p *planner) candidate(f family, pools []*pool.Pool) netip.Addr {
	for _, e := range slices.SortedFunc(slices.Values(append(p.members(), p.e)), byAge) {
		addr := e.candidates[f]
		if !slices.ContainsFunc(pools, func(from *pool.Pool) bool { return from.Contains(addr) }) {
			continue
		}
		outsider := p.user(p.e, addr, func(other *entry) bool { return !other.shares(p.e, p.key) })
		if p.taken(addr) == "" && outsider == nil && !p.reserved.has(addr) {
			return addr
		}
		if e == p.e && p.taken(addr) != "" {
			p.skip(addr)
		}
	}
	return netip.Addr{}
}

// awaitProbes returns a refusal while any address that has just been chosen can be expected to be probed.
func (p *planner) awaitProbes() *Refusal {
	unverified := slices.DeleteFunc(p.chosen.list(), func(addr netip.Addr) bool { return !p.unverified(addr) })
	overdue := p.chosen == p.e.candidates && p.probing[p.e] >= probeTimeoutTicks
	if len(unverified) > 0 && p.probes.AnyRunning && !overdue {
		return refuse(ReasonProbing,
			"The appliances are making sure that no machine has the address that is chosen for it.")
	}
	for _, addr := range unverified {
		p.provisional[addr] = true
	}
	return nil
}

// noteProbing follows a change of e's claim.
func (l *Ledger) noteProbing(e *entry, old claim) {
	switch {
	case e.candidates.empty():
		delete(l.probing, e)
	case e.candidates != old.candidates:
		l.probing[e] = 0
	}
	for _, addr := range old.involved() {
		if len(l.users[addr]) == 0 {
			delete(l.provisional, addr)
		}
	}
}

// Taken lists the addresses of p that are somebody else's, each with the words that follow "it is".
func (l *Ledger) Taken(p *pool.Pool) map[netip.Addr]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.takenOf(p)
}

func (l *Ledger) takenOf(p *pool.Pool) map[netip.Addr]string {
	taken := make(map[netip.Addr]string)
	for _, addr := range slices.AppendSeq(slices.Collect(maps.Keys(l.owners)), maps.Keys(l.probes.InUse)) {
		if p.Contains(addr) && l.taken(addr) != "" {
			taken[addr] = l.taken(addr)
		}
	}
	return taken
}
