// Package ipam decides which Service, or Claimant, has which address. It does no I/O.
//
// They are the only record. A Ledger starts from all of them, reserves an
// address before it is written to one, and frees an address only once a write
// has shown that it is gone. So neither a stale cache nor a failed write gives one twice.
package ipam

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/k8s/internal/pool"
)

// A Ledger knows who has what. Its methods may be called from any goroutine, but for one Service only in turn.
type Ledger struct {
	class Class
	wake  func(types.NamespacedName)

	mu      sync.Mutex
	entries map[types.NamespacedName]*entry
	users   index[netip.Addr]           // who has, shows or waits for an address
	groups  index[types.NamespacedName] // by namespace and key
	waiting map[*entry]bool             // for any address to be freed
	ranks   int
	version int

	pools    []*pool.Pool
	reserved reservations
	cursors  map[poolFamily]netip.Addr // going round, so that a freed address rests
	full     map[poolFamily]bool

	owned   map[string]map[netip.Addr]string // as SetOwned was told
	owners  map[netip.Addr]map[string]string // the same, by address
	probes  Probes
	probing map[*entry]int      // those that have candidates, and for how many ticks
	trials  map[netip.Addr]bool // given before they could be probed
}

type poolFamily struct {
	name string
	family
}

// An entry is one LoadBalancer Service, or a Claimant.
type entry struct {
	name      types.NamespacedName
	uid       types.UID
	created   time.Time
	due       bool // it has been woken, and not planned since
	borrowers []string
	claim
}

type claim struct {
	key     string
	foreign bool         // of another class
	rank    int          // the order in which the members of a group got its address; zero until then
	addrs   pair         // all entries that have one address are of one group
	written pair         // addrs, as of the last write that is known to have happened
	ports   []port       // that are its own on those
	showing []netip.Addr // other addresses that its status may still have
	theirs  []netip.Addr // that it shows from another load balancer
	wishes  pair         // pinned addresses that it waits for
	// candidates are chosen for it, and are being probed.
	candidates pair
	// heir is the Gateway that its labels name, which may take theirs over.
	heir types.NamespacedName
}

func (c claim) occupied() []netip.Addr { return slices.Concat(c.addrs.list(), c.showing, c.theirs) }

func (c claim) touches() []netip.Addr {
	return slices.Concat(c.occupied(), c.wishes.list(), c.candidates.list())
}

func shrinks(old, next []netip.Addr) bool {
	return slices.ContainsFunc(old, func(addr netip.Addr) bool { return !slices.Contains(next, addr) })
}

func (e *entry) group() types.NamespacedName {
	return types.NamespacedName{Namespace: e.name.Namespace, Name: e.key}
}

func (e *entry) has(addr netip.Addr) bool { return e.addrs[familyOf(addr)] == addr }

func (e *entry) occupies(addr netip.Addr) bool {
	return e.has(addr) || slices.Contains(e.showing, addr) || slices.Contains(e.theirs, addr)
}

func (e *entry) bequeaths(addr netip.Addr, to *entry) bool {
	return e.heir == to.name && slices.Contains(e.theirs, addr)
}

// shares reports whether e is in the group that other would be in under key.
func (e *entry) shares(other *entry, key string) bool {
	return key != "" && e.key == key && e.name.Namespace == other.name.Namespace
}

func byAge(a, b *entry) int {
	return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.name.Namespace, b.name.Namespace), cmp.Compare(a.name.Name, b.name.Name))
}

type index[K netip.Addr | types.NamespacedName] map[K][]*entry

func (x index[K]) remove(key K, e *entry) {
	if x[key] = slices.DeleteFunc(x[key], func(other *entry) bool { return other == e }); len(x[key]) == 0 {
		delete(x, key)
	}
}

// NewLedger returns a Ledger that can plan once it has adopted the Services.
func NewLedger(class Class) *Ledger {
	return &Ledger{
		class: class, entries: make(map[types.NamespacedName]*entry), users: make(index[netip.Addr]), groups: make(index[types.NamespacedName]),
		waiting: make(map[*entry]bool), cursors: make(map[poolFamily]netip.Addr), full: make(map[poolFamily]bool),
		reserved: reservations{pools: make(map[string][]netip.Addr), candidates: make(map[string]pair)},
		owned:    make(map[string]map[netip.Addr]string), owners: make(map[netip.Addr]map[string]string),
		probing: make(map[*entry]int), trials: make(map[netip.Addr]bool),
	}
}

// entry returns that of s. What an earlier Service of that name had is not passed on.
func (l *Ledger) entry(s *corev1.Service) *entry {
	name := types.NamespacedName{Namespace: s.Namespace, Name: s.Name}
	e := l.entries[name]
	if e == nil {
		e = &entry{name: name}
		l.entries[name] = e
	}
	if e.uid != s.UID {
		e.uid, e.created = s.UID, s.CreationTimestamp.Time
		l.set(e, claim{showing: e.occupied()})
	}
	return e
}

// set replaces e's claim, and wakes those to whom that may matter.
func (l *Ledger) set(e *entry, next claim) {
	old, oldGroup := e.claim, e.group()
	for _, addr := range old.touches() {
		l.users.remove(addr, e)
	}
	e.claim = next
	l.version++
	for _, addr := range next.touches() {
		l.users[addr] = append(l.users[addr], e)
	}
	l.noteProbing(e, old)
	if old.key != next.key {
		if l.groups.remove(oldGroup, e); next.key != "" {
			l.groups[e.group()] = append(l.groups[e.group()], e)
		}
	}

	var woken []*entry
	if old.key != next.key || old.foreign != next.foreign || old.rank != next.rank || old.addrs != next.addrs || !slices.Equal(old.ports, next.ports) {
		woken = slices.Concat(l.groups[oldGroup], l.groups[e.group()])
	}
	if shrinks(old.occupied(), next.occupied()) || shrinks(old.touches(), next.touches()) || e.elastic() && old.addrs != next.addrs || old.heir != next.heir {
		clear(l.full)
		woken = slices.AppendSeq(woken, maps.Keys(l.waiting))
	}
	if !slices.Equal(old.occupied(), next.occupied()) {
		for _, addr := range slices.Concat(old.occupied(), next.occupied()) {
			if lender := l.user(e, addr, (*entry).elastic); lender != nil {
				woken = append(woken, lender)
			}
		}
	}
	l.rouseAll(slices.Values(woken))
}

// rival returns another that has addr and does not share it with e under key. What was once lent stays with both.
func (l *Ledger) rival(e *entry, key string, addr netip.Addr) *entry {
	return l.user(e, addr, func(other *entry) bool {
		return other.has(addr) && !other.shares(e, key) && other.elastic() == e.elastic()
	})
}

// portOwner returns another Service that has p on one of addrs.
func (l *Ledger) portOwner(e *entry, addrs pair, p port) *entry {
	for _, addr := range addrs.list() {
		if owner := l.user(e, addr, func(other *entry) bool { return other.has(addr) && slices.Contains(other.ports, p) }); owner != nil {
			return owner
		}
	}
	return nil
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
	l.reconsider()
}

// reconsider follows a change in what may be given out.
func (l *Ledger) reconsider() {
	l.version++
	clear(l.full)
	l.rouseAll(maps.Values(l.entries))
}

func (l *Ledger) rouseAll(entries iter.Seq[*entry]) {
	if l.wake == nil {
		return
	}
	for _, e := range slices.SortedFunc(entries, byAge) {
		e.due = true
		l.wake(e.name)
	}
}

// Version changes whenever a count may have. It is zero before Adopt.
func (l *Ledger) Version() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.wake == nil {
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
		next.written, next.showing = next.addrs, nil
		l.set(e, next)
	}
}

// Knows reports whether there is anything to Forget.
func (l *Ledger) Knows(name types.NamespacedName) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[name]
	return e != nil && (e.key != "" || len(e.touches()) > 0)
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
	kept := slices.Concat(slices.Collect(maps.Keys(l.reserved.named)), slices.Concat(slices.Collect(maps.Values(l.reserved.pools))...))
	kept = slices.AppendSeq(kept, maps.Keys(l.takenOf(p)))
	slices.SortFunc(kept, netip.Addr.Compare)
	for _, addr := range slices.Compact(kept) {
		if p.Contains(addr) && len(l.users[addr]) == 0 {
			reserved++
		}
	}
	return assigned, reserved
}
