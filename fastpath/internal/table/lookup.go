package table

import (
	"iter"

	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/spec"
)

const chainBits = 12

// A chain is an immutable list of the services with one hash. A range of ports is filed under port zero.
type chain struct {
	key     packet.Endpoint
	service *Service
	next    *chain
}

const goldenRatio = 0x9e3779b97f4a7c15

// Operators choose the keys, so this hash needs no secret.
func chainOf(key packet.Endpoint) uint64 {
	h := (key.Head ^ key.Tail*goldenRatio ^ key.Meta<<23) * goldenRatio
	return (h ^ h>>32) * goldenRatio >> (64 - chainBits)
}

// filedUnder returns the endpoint under which the service with a key is filed.
func filedUnder(k spec.Key) packet.Endpoint {
	e := packet.NewEndpoint(k.Protocol, k.Addr)
	if k.LastPort != 0 {
		return e.WithPort(0)
	}
	return e
}

// ServiceFor returns the service that would take a flow with this first packet, or let it out.
func (t *Table) ServiceFor(first *packet.Tuple) *Service {
	if s := t.Service(first.Dst()); s != nil {
		return s
	}
	return t.exitFor(first)
}

// Service returns the one that serves an endpoint, or nil.
func (t *Table) Service(to packet.Endpoint) *Service {
	for c := t.services[chainOf(to)]; c != nil; c = c.next {
		if c.key == to && to.Port() != 0 {
			return c.service
		}
	}
	if s := t.narrowestRange(to); s != nil {
		return s
	}
	return t.Elastic(to)
}

// Elastic returns the service that has all of an endpoint's address, or nil.
func (t *Table) Elastic(e packet.Endpoint) *Service {
	for c := t.services[chainOf(e.Whole())]; c != nil; c = c.next {
		if c.key == e.Whole() {
			return c.service
		}
	}
	return nil
}

func (t *Table) narrowestRange(to packet.Endpoint) (best *Service) {
	key := to.WithPort(0)
	for c := t.services[chainOf(key)]; c != nil; c = c.next {
		k := c.service.Key
		if c.key != key || to.Port() < k.Addr.Port() || to.Port() > k.LastPort {
			continue
		}
		if best == nil || rangeRank(k) < rangeRank(best.Key) {
			best = c.service
		}
	}
	return best
}

// rangeRank orders ranges by their width, and then by their first port.
func rangeRank(k spec.Key) uint32 {
	width := k.LastPort - k.Addr.Port()
	return uint32(width)<<16 | uint32(k.Addr.Port())
}

// Owner returns the service with an id, among those that could serve an endpoint.
func (t *Table) Owner(to packet.Endpoint, id uint32) *Service {
	for _, key := range [...]packet.Endpoint{to, to.WithPort(0), to.Whole()} {
		for c := t.services[chainOf(key)]; c != nil; c = c.next {
			if c.service.Ref().ID() == id {
				return c.service
			}
		}
	}
	return nil
}

// Named returns the service with exactly this key, or nil.
func (t *Table) Named(key spec.Key) *Service {
	for c := t.services[chainOf(filedUnder(key))]; c != nil; c = c.next {
		if c.service.Key == key {
			return c.service
		}
	}
	return nil
}

// All yields the services, in no order.
func (t *Table) All() iter.Seq[*Service] {
	return func(yield func(*Service) bool) {
		for _, c := range &t.services {
			for ; c != nil; c = c.next {
				if !yield(c.service) {
					return
				}
			}
		}
	}
}

// set replaces a service or, given nil, removes it. The table must not be published yet.
func (t *Table) set(key spec.Key, s *Service) {
	var head *chain
	n := chainOf(filedUnder(key))
	for c := t.services[n]; c != nil; c = c.next {
		if c.service.Key != key {
			head = &chain{c.key, c.service, head}
		}
	}
	if s != nil {
		head = &chain{filedUnder(key), s, head}
	}
	t.services[n] = head
}
