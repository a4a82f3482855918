// Package ipam decides which Service, or other Claimant, has which address. It does no I/O.
//
// The objects themselves are the only record. A Ledger starts from all of them, reserves an address before it is
// written to one, and frees an address only once a write has shown that it is gone.
// So neither a stale cache nor a failed write gives an address twice.
package ipam

import (
	"iter"
	"maps"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/k8s/internal/pool"
)

// A Ledger knows who has what. Its methods may be called from any goroutine, but for one Service only in turn.
type Ledger struct {
	class   Class
	enqueue func(types.NamespacedName) // nil before Adopt

	mu      sync.Mutex
	entries map[types.NamespacedName]*entry
	users   index[netip.Addr]           // who has, shows or waits for an address
	groups  index[types.NamespacedName] // who shares an address, by namespace and key
	waiting map[*entry]bool             // for any address to be freed
	ranks   int                         // the last rank that was given
	version int

	pools    []*pool.Pool
	reserved reservations
	cursors  map[poolFamily]netip.Addr // the last address given; allocation goes round, so a freed one is reused late
	full     map[poolFamily]bool       // known to have no free address

	owned       map[string]map[netip.Addr]string // as SetOwned was told
	owners      map[netip.Addr]map[string]string // the same, by address
	probes      Probes
	probing     map[*entry]int      // those that have candidates, and for how many ticks
	provisional map[netip.Addr]bool // given before they could be probed
}

type poolFamily struct {
	name string
	family
}

// NewLedger returns a Ledger that can plan once it has adopted the Services.
func NewLedger(class Class) *Ledger {
	return &Ledger{
		class:       class,
		entries:     make(map[types.NamespacedName]*entry),
		users:       make(index[netip.Addr]),
		groups:      make(index[types.NamespacedName]),
		waiting:     make(map[*entry]bool),
		reserved:    reservations{pools: make(map[string][]netip.Addr), candidates: make(map[string]pair)},
		cursors:     make(map[poolFamily]netip.Addr),
		full:        make(map[poolFamily]bool),
		owned:       make(map[string]map[netip.Addr]string),
		owners:      make(map[netip.Addr]map[string]string),
		probing:     make(map[*entry]int),
		provisional: make(map[netip.Addr]bool),
	}
}

// Class says which Services the Ledger gives addresses to.
func (l *Ledger) Class() Class { return l.class }

// entry returns the entry of s, which it creates if need be. What an earlier Service of that name had is not passed on.
func (l *Ledger) entry(s *corev1.Service) *entry {
	name := types.NamespacedName{Namespace: s.Namespace, Name: s.Name}
	e := l.entries[name]
	if e == nil {
		e = &entry{name: name}
		l.entries[name] = e
	}
	if e.uid != s.UID {
		e.uid = s.UID
		e.created = s.CreationTimestamp.Time
		l.set(e, claim{stale: e.occupied()})
	}
	return e
}

// set replaces e's claim, and queues those to whom that may matter.
func (l *Ledger) set(e *entry, next claim) {
	old := e.claim
	oldGroup := e.group()
	e.claim = next
	l.version++
	for _, addr := range old.involved() {
		l.users.remove(addr, e)
	}
	for _, addr := range next.involved() {
		l.users.add(addr, e)
	}
	l.noteProbing(e, old)
	if old.key != next.key {
		l.groups.remove(oldGroup, e)
		if next.key != "" {
			l.groups.add(e.group(), e)
		}
	}

	var affected []*entry
	if !old.sameForGroup(next) {
		affected = slices.Concat(l.groups[oldGroup], l.groups[e.group()])
	}
	freed := loses(old.occupied(), next.occupied()) || loses(old.involved(), next.involved())
	reservationMoved := e.elastic() && old.addrs != next.addrs
	if freed || reservationMoved || old.gateway != next.gateway {
		clear(l.full)
		affected = slices.AppendSeq(affected, maps.Keys(l.waiting))
	}
	if !slices.Equal(old.occupied(), next.occupied()) {
		for _, addr := range slices.Concat(old.occupied(), next.occupied()) {
			if lender := l.user(e, addr, (*entry).elastic); lender != nil {
				affected = append(affected, lender)
			}
		}
	}
	l.requeue(slices.Values(affected))
}

// otherHolder returns another entry that has addr, and does not share it with e under key.
// An address that an ElasticIP has once lent stays with both, so those do not count against each other.
func (l *Ledger) otherHolder(e *entry, key string, addr netip.Addr) *entry {
	return l.user(e, addr, func(other *entry) bool {
		return other.has(addr) && !other.shares(e, key) && other.elastic() == e.elastic()
	})
}

// user returns the oldest user of addr, other than e, that matches.
func (l *Ledger) user(e *entry, addr netip.Addr, matches func(*entry) bool) (found *entry) {
	for _, other := range l.users[addr] {
		if other != e && matches(other) && (found == nil || byAge(other, found) < 0) {
			found = other
		}
	}
	return found
}

// SetPools replaces the pools, which are in the order of preference. It takes no address from anybody.
func (l *Ledger) SetPools(pools []*pool.Pool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pools = pools
	l.requeueAll()
}

// requeueAll follows a change in what may be given out.
func (l *Ledger) requeueAll() {
	l.version++
	clear(l.full)
	l.requeue(maps.Values(l.entries))
}

// requeue has entries planned again, from the oldest on.
func (l *Ledger) requeue(entries iter.Seq[*entry]) {
	if l.enqueue == nil {
		return
	}
	for _, e := range slices.SortedFunc(entries, byAge) {
		e.queued = true
		l.enqueue(e.name)
	}
}

// Version changes whenever a count may have. It is zero before Adopt.
func (l *Ledger) Version() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.enqueue == nil {
		return 0
	}
	return l.version + 1
}

// Written says that a Service is now as its last Plan has it, by a write that would have failed on a newer version.
func (l *Ledger) Written(name types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[name]; e != nil {
		next := e.claim
		next.written = next.addrs
		next.stale = nil
		l.set(e, next)
	}
}

// Knows reports whether there is anything to Forget.
func (l *Ledger) Knows(name types.NamespacedName) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[name]
	return e != nil && (e.key != "" || len(e.involved()) > 0)
}

// Forget frees all that a Service had. The API server itself must have said that it is gone, unless Knows is false.
func (l *Ledger) Forget(name types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[name]; e != nil {
		delete(l.waiting, e)
		delete(l.entries, name)
		l.set(e, claim{})
	}
}

// Count returns how many addresses of p Services show, and how many more are somebody else's,
// or are kept for VRRP groups or for Services that wait.
func (l *Ledger) Count(p *pool.Pool) (assigned, reserved int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for addr, users := range l.users {
		switch {
		case !p.Contains(addr):
		case slices.ContainsFunc(users, func(e *entry) bool { return e.occupies(addr) }):
			assigned++
		default:
			reserved++
		}
	}
	kept := slices.Collect(maps.Keys(l.reserved.named))
	for _, addrs := range l.reserved.pools {
		kept = append(kept, addrs...)
	}
	kept = slices.AppendSeq(kept, maps.Keys(l.takenOf(p)))
	slices.SortFunc(kept, netip.Addr.Compare)
	for _, addr := range slices.Compact(kept) {
		if p.Contains(addr) && len(l.users[addr]) == 0 {
			reserved++
		}
	}
	return assigned, reserved
}
