package table

import (
	"cmp"
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/affinity"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/targets"
)

// Mark names the backend in the affinity table, which has 32 bits for that.
func (b *Backend) Mark() uint32 { return markOf(b.Ref()) }

// markOf returns a target's id, under as much of its generation as fits.
func markOf(ref flow.Ref) uint32 { return ref.ID() + uint32(ref>>32)*targets.Max }

func sortedByMark(backends []*Backend) []*Backend {
	return slices.SortedFunc(slices.Values(backends), func(a, b *Backend) int { return cmp.Compare(a.Mark(), b.Mark()) })
}

// Marked returns the usable backend with a mark, or nil. The service must have Affinity.
func (s *Service) Marked(mark uint32) *Backend {
	i, found := slices.BinarySearchFunc(s.byMark, mark, func(b *Backend, mark uint32) int {
		return cmp.Compare(b.Mark(), mark)
	})
	if !found {
		return nil
	}
	return s.byMark[i]
}

// Remember records a choice of backend that another appliance or process made, unless a later one is known.
func (s *Service) Remember(clients *affinity.Table, from packet.Endpoint, mark uint32, at flow.Tick) {
	client := clients.Client(uint64(s.Ref()), from)
	if _, later := clients.Recall(client, at, 0); !later {
		clients.Remember(client, mark, at)
	}
}

// relearnAffinity keeps the clients that have inherited flows with their backends. The affinity table is not pinned.
func (d *draft) relearnAffinity() {
	for c := range d.flows.All() {
		request := &c.Tuples[flow.Client]
		s := d.next.Service(request.Dst())
		if s != nil && s.Affinity != 0 && c.Status.State().Assured() {
			s.Remember(d.affinity, request.Src(), markOf(c.Target), c.Seen)
		}
	}
}
