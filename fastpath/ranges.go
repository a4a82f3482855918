package fastpath

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// ranges is the addresses of one family from which a service takes new flows, as
// sorted edges: each even one opens a range, and the next closes it. Nil admits all.
type ranges []number

func newRanges(prefixes []netip.Prefix, ipv6 bool) ranges {
	if len(prefixes) == 0 {
		return nil
	}
	edges := ranges{}
	var outer netip.Prefix
	for _, p := range slices.SortedFunc(slices.Values(prefixes), compareMasked) {
		if p.Addr().Is6() != ipv6 || outer.Overlaps(p) {
			continue
		}
		outer = p
		first, after := bounds(p)
		if edges = append(edges, first); after != (number{}) {
			edges = append(edges, after)
		}
	}
	return edges
}

func (r ranges) admit(client packet.Endpoint) bool {
	if r == nil {
		return true
	}
	passed, _ := slices.BinarySearchFunc(r, numberOf(client), func(edge, n number) int {
		if n.less(edge) {
			return 1
		}
		return -1
	})
	return passed%2 == 1
}
