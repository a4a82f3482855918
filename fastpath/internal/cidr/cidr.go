// Package cidr finds the longest prefix that has an address. It knows nothing of what prefixes stand for.
package cidr

import (
	"encoding/binary"
	"maps"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A Number is an address from its most significant bit down, in either family.
type Number struct{ Hi, Lo uint64 }

// Of returns an endpoint's address.
func Of(e packet.Endpoint) Number {
	return Number{bits.ReverseBytes64(e.Head), bits.ReverseBytes64(e.Tail)}
}

// Less orders addresses of one family.
func (a Number) Less(b Number) bool { return a.Hi < b.Hi || a.Hi == b.Hi && a.Lo < b.Lo }

// Bounds returns the first and the last Number of a prefix.
func Bounds(p netip.Prefix) (first, last Number) {
	var b [16]byte
	copy(b[:], p.Masked().Addr().AsSlice())
	first = Number{binary.BigEndian.Uint64(b[:]), binary.BigEndian.Uint64(b[8:])}
	return first, Number{first.Hi | ^uint64(0)>>p.Bits(), first.Lo | ^uint64(0)>>max(p.Bits()-64, 0)}
}

// A Map is prefixes, flattened for binary search: each span reaches up to the
// next, and holds the value of its longest matching prefix. It never changes.
type Map[V any] struct {
	v4, v6 []span[V]
}

type span[V any] struct {
	first Number
	value V
}

// NewMap flattens prefixes, which must be masked.
func NewMap[V any](values map[netip.Prefix]V) Map[V] {
	m := Map[V]{v4: []span[V]{{}}, v6: []span[V]{{}}}
	// Prefixes come before the ones inside them, so each cuts a hole in the span that it starts in.
	for _, p := range slices.SortedFunc(maps.Keys(values), netip.Prefix.Compare) {
		spans := &m.v4
		if p.Addr().Is6() {
			spans = &m.v6
		}
		first, last := Bounds(p)
		lo, carry := bits.Add64(last.Lo, 1, 0)
		after := Number{last.Hi + carry, lo} // zero past the last address
		i := search(*spans, first)
		cut := []span[V]{{first, values[p]}}
		if after != (Number{}) && (i+1 == len(*spans) || after.Less((*spans)[i+1].first)) {
			cut = append(cut, span[V]{after, (*spans)[i].value})
		}
		*spans = slices.Insert(*spans, i+1, cut...)
	}
	return m
}

// NewSet gives the value true to each of the prefixes.
func NewSet(prefixes []netip.Prefix) Map[bool] {
	values := make(map[netip.Prefix]bool, len(prefixes))
	for _, p := range prefixes {
		values[p.Masked()] = true
	}
	return NewMap(values)
}

// search returns the last span that starts at or before n. The first starts at zero.
func search[V any](spans []span[V], n Number) int {
	lo, hi := 0, len(spans)
	for hi-lo > 1 {
		if mid := (lo + hi) / 2; n.Less(spans[mid].first) {
			hi = mid
		} else {
			lo = mid
		}
	}
	return lo
}

// Find returns the zero value if no prefix has e's address.
func (m *Map[V]) Find(e packet.Endpoint) (none V) {
	spans := m.v4
	if e.IPv6() {
		spans = m.v6
	}
	if len(spans) == 0 {
		return none
	}
	return spans[search(spans, Of(e))].value
}
