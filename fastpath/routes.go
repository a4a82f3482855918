package fastpath

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// routes is a routing table, flattened for binary search: each span reaches up
// to the next, and holds the gateways of its longest matching prefix.
type routes struct {
	v4, v6 []span
}

type span struct {
	first    number
	gateways []flow.Ref
	near     int
}

// A number is an address from its most significant bit down, in either family.
type number struct{ hi, lo uint64 }

func numberOf(e packet.Endpoint) number {
	return number{bits.ReverseBytes64(e.Head), bits.ReverseBytes64(e.Tail)}
}

func (a number) less(b number) bool { return a.hi < b.hi || a.hi == b.hi && a.lo < b.lo }

// compareMasked puts a prefix before the ones inside it.
func compareMasked(a, b netip.Prefix) int { return a.Masked().Compare(b.Masked()) }

// bounds returns a prefix's first address and the one after its last, which is zero at the very end.
func bounds(p netip.Prefix) (first, after number) {
	var b [16]byte
	copy(b[:], p.Masked().Addr().AsSlice())
	first = number{binary.BigEndian.Uint64(b[:]), binary.BigEndian.Uint64(b[8:])}
	if p.Bits() <= 64 {
		return first, number{first.hi + 1<<(64-p.Bits()), 0}
	}
	lo, carry := bits.Add64(first.lo, 1<<(128-p.Bits()), 0)
	return first, number{first.hi + carry, lo}
}

// newRoutes leaves out the gateways for which target has no Ref.
func newRoutes(list []Route, target func(Hop) (flow.Ref, bool)) routes {
	list = slices.Clone(list)
	slices.SortFunc(list, func(a, b Route) int { return compareMasked(a.Prefix, b.Prefix) })

	// Prefixes come before the ones inside them, so each cuts a hole in the span that it starts in.
	r := routes{v4: []span{{}}, v6: []span{{}}}
	for _, route := range list {
		var gateways []flow.Ref
		for _, hop := range route.Gateways {
			if ref, ok := target(hop); ok {
				gateways = append(gateways, ref)
			}
		}
		spans := &r.v4
		if route.Prefix.Addr().Is6() {
			spans = &r.v6
		}
		first, after := bounds(route.Prefix)
		i := search(*spans, first)
		cut := []span{{first, gateways, route.Near}}
		if after != (number{}) && (i+1 == len(*spans) || after.less((*spans)[i+1].first)) {
			cut = append(cut, span{after, (*spans)[i].gateways, (*spans)[i].near})
		}
		*spans = slices.Insert(*spans, i+1, cut...)
	}
	return r
}

// search returns the last span that starts at or before n. The first starts at zero.
func search(spans []span, n number) int {
	lo, hi := 0, len(spans)
	for hi-lo > 1 {
		if mid := (lo + hi) / 2; n.less(spans[mid].first) {
			hi = mid
		} else {
			lo = mid
		}
	}
	return lo
}

var noRoute span

// find returns the span of a client.
func (r *routes) find(client packet.Endpoint) *span {
	spans := r.v4
	if client.IPv6() {
		spans = r.v6
	}
	if len(spans) == 0 {
		return &noRoute
	}
	return &spans[search(spans, numberOf(client))]
}
