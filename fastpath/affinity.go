package fastpath

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// The affinity table has this many places for each flow, so that its sets seldom overflow.
const affinityPlaces = 2

// A mark names a backend in the affinity table: its id, under as much of its generation as fits.
func markOf(ref flow.Ref) uint32 { return ref.ID() + uint32(ref>>32)*maxTargets }

func (b *backend) mark() uint32 { return markOf(b.account.ref) }

func byMark(backends []*backend) []*backend {
	return slices.SortedFunc(slices.Values(backends), func(a, b *backend) int { return cmp.Compare(a.mark(), b.mark()) })
}

// familiar returns the backend that a client had last time, if that is usable.
// Otherwise it picks by the address alone, so that racing workers, and other appliances, agree.
func (e *engine) familiar(s *service, t *packet.Tuple, opens bool) (b *backend) {
	client := e.affinity.Client(uint64(s.account.ref), t.Src())
	if mark, ok := e.affinity.Recall(client, e.tick, s.affinity); ok {
		if i, ok := slices.BinarySearchFunc(s.marked, mark, func(b *backend, mark uint32) int { return cmp.Compare(b.mark(), mark) }); ok {
			b = s.marked[i]
		}
	}
	if b == nil {
		var portless packet.Tuple
		portless.Set(t.Src().WithPort(0), t.Dst().WithPort(0))
		b = e.balance(s, &portless, opens)
	}
	if opens && !e.rehearsing {
		e.affinity.Remember(client, b.mark(), e.tick)
	}
	return b
}

// remember records a choice that was made elsewhere, unless a later one is known.
func (p *publisher) remember(s *service, from packet.Endpoint, mark uint32, at flow.Tick) {
	client := p.affinity.Client(uint64(s.account.ref), from)
	if _, later := p.affinity.Recall(client, at, 0); !later {
		p.affinity.Remember(client, mark, at)
	}
}

func (t *table) sticky() (list []*service) {
	for s := range t.all() {
		if s.affinity != 0 {
			list = append(list, s)
		}
	}
	return list
}

// An Affinity is the backend that a client last had.
type Affinity struct {
	Key
	Client  netip.Addr
	Backend netip.AddrPort
	Idle    time.Duration
}

// Affinities yields those of the clients that have opened a flow within the given time.
func (m *Mirror) Affinities(within time.Duration) iter.Seq[Affinity] {
	type owner struct {
		*service
		*backend
	}
	return func(yield func(Affinity) bool) {
		p, owners, now := m.publisher, make(map[uint32]owner), flow.TickOf(m.now())
		for _, s := range p.current.Load().sticky() {
			for _, b := range s.backends {
				owners[b.mark()] = owner{s, b}
			}
		}
		if len(owners) == 0 {
			return
		}
		for memory := range p.affinity.Recent(now, within) {
			o, known := owners[memory.Choice]
			if !known {
				continue
			}
			from, idle := memory.Addr(o.key.endpoint()), max(flow.TickOf(m.now()).Sub(memory.At), 0)
			if idle <= o.affinity && memory.Client == p.affinity.Client(uint64(o.service.account.ref), from) && !yield(Affinity{o.key, from.IP(), o.endpoint.AddrPort(), idle}) {
				return
			}
		}
	}
}

// Remember takes in the Affinities of another machine, and returns how many name a service or a backend that is not this one's.
func (m *Mirror) Remember(list []Affinity) (unserved int) {
	p := m.publisher
	t, now := p.current.Load(), m.now()
	for _, a := range list {
		var b *backend
		s := t.named(a.Key)
		if s != nil && s.affinity != 0 && a.Client.BitLen() == a.Addr.Addr().BitLen() && a.Idle >= 0 {
			b = s.backendAt(a.Backend, 0)
		}
		if b == nil {
			unserved++
			continue
		}
		p.remember(s, packet.NewEndpoint(a.Protocol, netip.AddrPortFrom(a.Client, 0)), b.mark(), flow.TickOf(now-a.Idle))
	}
	return unserved
}
