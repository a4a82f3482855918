package replica

import (
	"iter"
	"net/netip"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/spec"
	"github.com/weir-lb/weir/fastpath/internal/table"
)

// An Affinity is the backend that a client last had.
type Affinity struct {
	spec.Key
	Client  netip.Addr
	Backend netip.AddrPort
	Idle    time.Duration
}

// Affinities yields those of the clients that have opened a flow within the given time.
func (r *Replica) Affinities(within time.Duration) iter.Seq[Affinity] {
	return func(yield func(Affinity) bool) {
		choices := choicesByMark(r.current.Load())
		if len(choices) == 0 {
			return
		}
		for entry := range r.affinity.Recent(flow.TickOf(r.now()), within) {
			choice, known := choices[entry.Choice]
			if !known {
				continue
			}
			s := choice.service
			from := entry.Addr(packet.NewEndpoint(s.Key.Protocol, s.Key.Addr))
			idle := max(flow.TickOf(r.now()).Sub(entry.At), 0)
			if idle > s.Affinity || entry.Client != r.affinity.Client(uint64(s.Ref()), from) {
				continue
			}
			if !yield(Affinity{Key: s.Key, Client: from.IP(), Backend: choice.backend.Endpoint.AddrPort(), Idle: idle}) {
				return
			}
		}
	}
}

// A choice is what a mark in the affinity table stands for.
type choice struct {
	service *table.Service
	backend *table.Backend
}

func choicesByMark(t *table.Table) map[uint32]choice {
	choices := make(map[uint32]choice)
	for s := range t.All() {
		if s.Affinity == 0 {
			continue
		}
		for _, b := range s.Backends {
			choices[b.Mark()] = choice{s, b}
		}
	}
	return choices
}

// Remember takes in the Affinities of another appliance.
// It returns how many of them name a service or a backend that this one lacks.
func (r *Replica) Remember(list []Affinity) (unserved int) {
	t := r.current.Load()
	now := r.now()
	for _, a := range list {
		var b *table.Backend
		s := t.Named(a.Key)
		wellFormed := a.Client.BitLen() == a.Addr.Addr().BitLen() && a.Idle >= 0
		if s != nil && s.Affinity != 0 && wellFormed {
			b = s.BackendAt(a.Backend, 0)
		}
		if b == nil {
			unserved++
			continue
		}
		client := packet.NewEndpoint(a.Protocol, netip.AddrPortFrom(a.Client, 0))
		s.Remember(r.affinity, client, b.Mark(), flow.TickOf(now-a.Idle))
	}
	return unserved
}
