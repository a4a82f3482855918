package fastpath

import (
	"iter"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/limit"
	"github.com/weir-lb/weir/fastpath/internal/maglev"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A table is what workers decide by. Once published it never changes: the next
// one is a copy that shares every service which stayed the same.
type table struct {
	services [1 << chainBits]*chain
	*host
}

const chainBits = 12

// A chain is an immutable list of the services with one hash.
type chain struct {
	key     packet.Endpoint
	service *service
	next    *chain
}

type service struct {
	key      Key
	nat      bool
	limit    limit.Rule
	sources  ranges
	affinity time.Duration
	maglev   *maglev.Table // nil while no backend is usable
	usable   []*backend    // in the order of maglev
	marked   []*backend    // the same, by mark, under affinity
	backends []*backend
	account  account // its drops
	departed row     // the traffic of the backends that it no longer has
}

type backend struct {
	endpoint packet.Endpoint
	sources  []source
	account  account
	hop      flow.Hop
	health   flow.Health
}

type source struct {
	endpoint packet.Endpoint
	shared   bool
}

// Operators choose the keys, so this hash needs no secret.
func chainOf(key packet.Endpoint) uint64 {
	const golden = 0x9e3779b97f4a7c15
	h := (key.Head ^ key.Tail*golden ^ key.Meta<<23) * golden
	return (h ^ h>>32) * golden >> (64 - chainBits)
}

func (k Key) endpoint() packet.Endpoint { return packet.NewEndpoint(k.Protocol, k.Addr) }

func (t *table) service(key packet.Endpoint) *service {
	for c := t.services[chainOf(key)]; c != nil; c = c.next {
		if c.key == key {
			return c.service
		}
	}
	return nil
}

// set replaces a service or, given nil, removes it. The table must not be published yet.
func (t *table) set(key packet.Endpoint, s *service) {
	var head *chain
	for c := t.services[chainOf(key)]; c != nil; c = c.next {
		if c.key != key {
			head = &chain{c.key, c.service, head}
		}
	}
	if s != nil {
		head = &chain{key, s, head}
	}
	t.services[chainOf(key)] = head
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
