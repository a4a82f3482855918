package fastpath

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/weir-lb/weir/fastpath/internal/affinity"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/fragment"
	"github.com/weir-lb/weir/fastpath/internal/maglev"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// Services, backends and gateways each take an id, which is their place in the
// flow table's targets and in the counters. Those that an Update replaces keep
// theirs until it is published, so twice the limits must fit.
const (
	maxTargets  = 1 << 19
	maxGateways = 1 << 13
	maxEntries  = maxTargets/2 - maxGateways // services and backends

	// An id rests while this many others are freed, so that workers are long done with it.
	restingIDs = 1024
	// The targets and counters of so many fit a core's cache.
	cachedEntries = 2048
)

// A publisher turns Updates into tables.
type publisher struct {
	current   atomic.Pointer[table]
	flows     *flow.Table
	counters  []*counters // each worker's, the sweeper's and the Mirror's
	workers   int
	lane      *lane
	maglevs   maglev.Cache
	affinity  *affinity.Table
	fragments *fragment.Store
	seed      maphash.Seed
	entries   int
	estate    estate
	mourned   mourned

	guards     guards
	attendants attendants
	log        *flowLog
	elastic    map[Key]*service // those of the current table that have an exit

	understudy *engine // made for the first explanation

	// The Mirror sets these.
	horizon  atomic.Int64
	borrowed atomic.Pointer[map[netip.Addr]bool]

	unused  uint32     // the lowest id that was never given out
	freed   []uint32   // oldest first
	leaving []flow.Ref // to be ended once the next table is out
}

func newPublisher(flows *flow.Table, links []link, workers int) (*publisher, error) {
	clients, err := affinity.New(affinityPlaces * flows.Cap())
	if err != nil {
		return nil, err
	}
	p := &publisher{flows: flows, affinity: clients, seed: maphash.MakeSeed(), workers: workers, guards: make(guards), elastic: make(map[Key]*service)}
	p.horizon.Store(math.MaxInt64)
	p.borrowed.Store(new(map[netip.Addr]bool))
	if p.fragments, err = fragment.New(); err != nil {
		return nil, err
	}
	if p.log, err = newFlowLog(flows.Cap(), &p.attendants); err != nil {
		return nil, err
	}
	for range workers + 2 {
		c, err := newCounters()
		if err != nil {
			return nil, err
		}
		p.counters = append(p.counters, c)
	}
	first := &table{host: new(host), exits: new(exits)}
	copy(first.links[:], links)
	p.current.Store(first)
	return p, nil
}

func (p *publisher) sweeperCounters() *counters { return p.counters[p.workers] }
func (p *publisher) mirrorCounters() *counters  { return p.counters[p.workers+1] }

// publish applies u, or nothing of it. A worker that finds a backend in the
// newest table always finds its target Up: targets come up before the table that
// uses them, and go down after the one that drops them.
func (p *publisher) publish(u Update) error {
	old := p.current.Load()
	entries := p.entries
	for _, key := range u.Removed {
		entries -= old.named(key).entries()
	}
	for _, s := range u.Services {
		entries += 1 + len(s.Backends) + int(one(s.Protocol == 0)) - old.named(s.Key).entries()
	}
	if entries > maxEntries {
		return fmt.Errorf("%d services and backends: the most is %d", entries, maxEntries)
	}
	p.entries = entries

	next := *old
	next.generation++
	next.sprawling = entries > cachedEntries
	if u.Host != nil {
		next.host = p.nextHost(old.host, *u.Host)
		p.mourned.revived = slices.ContainsFunc(next.SNAT, func(a netip.Addr) bool { return !slices.Contains(old.SNAT, a) })
	}
	if u.Neighbours != nil {
		next.neighbours = next.newNeighbours(u.Neighbours)
	}
	if u.Peers != nil {
		next.peers = peerSenders(u.Peers)
	}
	if u.Host != nil && len(p.elastic) > 0 {
		next.exits = nil
	}
	removed := make(map[packet.Endpoint][]*service)
	for _, key := range u.Removed {
		if s := next.named(key); s != nil {
			next.set(key, nil)
			removed[key.endpoint()] = append(removed[key.endpoint()], s)
		}
	}
	var changed []*backend
	for _, spec := range u.Services {
		before, gone := next.named(spec.Key), removed[spec.endpoint()]
		if i := slices.IndexFunc(gone, func(s *service) bool { return s.key.overlapsRange(spec.Key) }); before == nil && i >= 0 {
			before = gone[i]
			removed[spec.endpoint()] = slices.Delete(gone, i, i+1)
		}
		s := p.nextService(next.host, before, spec)
		next.set(spec.Key, s)
		p.replace(&next, before, s)
		changed = append(changed, s.targets()...)
	}
	for _, s := range slices.Concat(slices.Collect(maps.Values(removed))...) {
		p.replace(&next, s, nil)
		p.leaving = append(p.leaving, s.account.ref)
		for _, b := range s.targets() {
			p.leaving = append(p.leaving, b.account.ref)
		}
	}
	if next.exits == nil {
		next.exits = newExits(&next, slices.Collect(maps.Values(p.elastic)))
	}

	if p.mourned.revived {
		next.revivals, p.mourned.revived = next.revivals+1, false
	}
	if p.estate.sticky {
		p.relearnAffinity(&next)
	}
	p.setTargets(changed, true)
	p.current.Store(&next)
	p.setTargets(changed, false)
	for _, ref := range p.leaving {
		p.end(ref)
	}
	if p.leaving = nil; u.Host == nil {
		return nil
	}
	return p.lane.setLinks(next.links[:])
}

// replace keeps the books when one service takes another's place in t. Either may be nil. It leaves t without exits if those must be made again.
func (p *publisher) replace(t *table, old, next *service) {
	for sign, s := range [...]*service{old, next} {
		if s != nil && (s.exit != nil || s.guard.meter != nil) {
			t.attended += 2*sign - 1
		}
	}
	if old != nil {
		p.guards.release(old.guard)
		delete(p.elastic, old.key)
	}
	if next != nil && next.exit != nil {
		p.elastic[next.key] = next
	}
	if cmp.Or(old, next).exit != nil || len(p.elastic) > 0 && (old == nil || next == nil) {
		t.exits = nil
	}
	if next != nil && (next.exit != nil || next.guard.open != nil && (old == nil || old.guard != next.guard)) {
		t.edition++
	}
}

func (p *publisher) end(ref flow.Ref) {
	if name := p.flows.Name(ref); name != 0 && gauge(p.counters, account{ref: ref}) > 0 {
		p.mourned.add(name)
	}
	p.flows.SetTarget(ref, 0, flow.Gone)
	p.flows.SetName(ref, 0)
	p.freed = append(p.freed, ref.ID())
}

func (p *publisher) setTargets(backends []*backend, up bool) {
	for _, b := range backends {
		if (b.health == flow.Up) != up {
			continue
		}
		hop := b.hop
		if hop == 0 && b.health == flow.Draining { // its flows go the way that they did, until a new one is known
			hop, _ = p.flows.Target(b.account.ref)
		}
		p.flows.SetTarget(b.account.ref, hop, b.health|flow.Health(one(b.attended))*flow.NeedsWorker)
	}
}

func (p *publisher) newTarget() flow.Ref {
	if p.unused == maxTargets && len(p.freed) == 0 {
		p.abandon()
	}
	id := p.unused
	if len(p.freed) > restingIDs || id == maxTargets {
		id, p.freed = p.freed[0], p.freed[1:]
	} else {
		p.unused++
	}
	return p.flows.NewTarget(id)
}
