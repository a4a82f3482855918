package fastpath

import (
	"iter"
	"slices"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/cidr"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/limit"
	"github.com/weir-lb/weir/fastpath/internal/maglev"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A table is what workers decide by. Once published it never changes: the next
// one is a copy that shares every service which stayed the same.
type table struct {
	sprawling bool // it has more than cachedEntries
	attended  int  // services, of which the flows have an attendant

	services [1 << chainBits]*chain
	*host
	exits                *exits
	neighbours           cidr.Map[flow.Adjacency]
	peers                senders
	edition              uint64 // counts the edits that may forbid open flows
	generation, revivals uint64
	unsettled            bool // it may lack services that the last process had
}

const chainBits = 12

// A chain is an immutable list of the services with one hash. A range of ports is filed under port zero.
type chain struct {
	key     packet.Endpoint
	service *service
	next    *chain
}

type service struct {
	key       Key
	kind      flow.Action
	leastBusy bool
	waiting   bool
	maxFlows  int
	refused   uint32 // of 2^32 new flows
	limit     limit.Rule
	sources   *cidr.Map[bool] // nil admits all
	guard     *guard
	refusals  refusals
	exit      *exit // nil unless it has the whole address
	affinity  time.Duration
	maglev    *maglev.Table // nil while no backend is usable
	usable    []*backend    // in the order of maglev
	marked    []*backend    // the same, by mark, under affinity
	backends  []*backend
	senders   senders // the backends on a link, under DSR
	account   account // its drops
	departed  row     // the traffic of the backends that it no longer has
}

func (s *service) admits(client packet.Endpoint) bool {
	return s.sources == nil || s.sources.Find(client)
}

// refuses picks the same flows every time, by other bits than those that place them in the table.
func (s *service) refuses(h flow.Hash) bool { return uint32(uint64(h)*golden>>32) < s.refused }

// targets lists the backends, and the exit's.
func (s *service) targets() []*backend {
	if s.exit == nil {
		return s.backends
	}
	return append(slices.Clip(s.backends), &s.exit.backend)
}

type backend struct {
	endpoint packet.Endpoint // with port zero for the one that the client asks for
	weight   int
	sources  []source
	tunnel   tunnel
	ifindex  int
	account  account
	hop      flow.Adjacency
	health   flow.Health
	attended bool
}

type source struct {
	endpoint packet.Endpoint
	shared   bool
}

const golden = 0x9e3779b97f4a7c15

// Operators choose the keys, so this hash needs no secret.
func chainOf(key packet.Endpoint) uint64 {
	h := (key.Head ^ key.Tail*golden ^ key.Meta<<23) * golden
	return (h ^ h>>32) * golden >> (64 - chainBits)
}

func (k Key) endpoint() packet.Endpoint {
	e := packet.NewEndpoint(k.Protocol, k.Addr)
	if k.LastPort != 0 {
		return e.WithPort(0)
	}
	return e
}

// overlapsRange is false unless both are ranges.
func (k Key) overlapsRange(other Key) bool {
	return k.Addr.Port() <= other.LastPort && other.Addr.Port() <= k.LastPort
}

// serviceFor returns the one that would take a flow, or let it out.
func (t *table) serviceFor(first *packet.Tuple) *service {
	if s := t.service(first.Dst()); s != nil {
		return s
	}
	return t.exitFor(first)
}

// service returns the one that serves an endpoint.
func (t *table) service(to packet.Endpoint) *service {
	for c := t.services[chainOf(to)]; c != nil; c = c.next {
		if c.key == to && to.Port() != 0 {
			return c.service
		}
	}
	if s := t.narrowestRange(to); s != nil {
		return s
	}
	return t.elastic(to)
}

// elastic returns the service that has all of an endpoint's address.
func (t *table) elastic(e packet.Endpoint) *service {
	for c := t.services[chainOf(e.Whole())]; c != nil; c = c.next {
		if c.key == e.Whole() {
			return c.service
		}
	}
	return nil
}

func (t *table) narrowestRange(to packet.Endpoint) (best *service) {
	rank := func(k Key) uint32 { return uint32(k.LastPort-k.Addr.Port())<<16 | uint32(k.Addr.Port()) }
	key, port := to.WithPort(0), to.Port()
	for c := t.services[chainOf(key)]; c != nil; c = c.next {
		if k := c.service.key; c.key == key && k.Addr.Port() <= port && port <= k.LastPort && (best == nil || rank(k) < rank(best.key)) {
			best = c.service
		}
	}
	return best
}

// owner returns the service with an id, among those that could serve an endpoint.
func (t *table) owner(to packet.Endpoint, id uint32) *service {
	for _, key := range [...]packet.Endpoint{to, to.WithPort(0), to.Whole()} {
		for c := t.services[chainOf(key)]; c != nil; c = c.next {
			if c.service.account.ref.ID() == id {
				return c.service
			}
		}
	}
	return nil
}

// named returns the service with just this key.
func (t *table) named(key Key) *service {
	for c := t.services[chainOf(key.endpoint())]; c != nil; c = c.next {
		if c.service.key == key {
			return c.service
		}
	}
	return nil
}

// set replaces a service or, given nil, removes it. The table must not be published yet.
func (t *table) set(key Key, s *service) {
	var head *chain
	n := chainOf(key.endpoint())
	for c := t.services[n]; c != nil; c = c.next {
		if c.service.key != key {
			head = &chain{c.key, c.service, head}
		}
	}
	if s != nil {
		head = &chain{key.endpoint(), s, head}
	}
	t.services[n] = head
}

func (t *table) all() iter.Seq[*service] {
	return func(yield func(*service) bool) {
		for _, c := range &t.services {
			for ; c != nil; c = c.next {
				if !yield(c.service) {
					return
				}
			}
		}
	}
}
