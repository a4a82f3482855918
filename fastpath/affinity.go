package fastpath

import (
	"cmp"
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// The affinity table has this many places for each flow, so that its sets seldom overflow.
const affinityPlaces = 2

// A mark names a backend in the affinity table: its id, under as much of its generation as fits.
func (b *backend) mark() uint32 {
	return b.account.ref.ID() + uint32(b.account.ref>>32)*maxTargets
}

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
	if opens {
		e.affinity.Remember(client, b.mark(), e.tick)
	}
	return b
}
