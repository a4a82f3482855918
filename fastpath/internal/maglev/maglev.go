// Package maglev is weighted Maglev consistent hashing (Eisenbud et al., NSDI
// 2016). It knows nothing of health or flows.
//
// Everything here is a pure function, and part of the protocol between
// appliances: two nodes, or two versions during an upgrade, must send a flow to
// the same backend. Golden tests pin the hashes and the order.
package maglev

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A Backend competes for slots in proportion to its weight, which is at least 1.
type Backend struct {
	Addr   netip.AddrPort
	Weight int
}

// Size returns the number of slots for a VIP with so many backends. Each is a
// prime, and about a hundred slots or more for each backend up to 655 of them.
func Size(backends int) int {
	switch {
	case backends <= 16:
		return 2039
	case backends <= 160:
		return 16381
	}
	return 65537
}

// A Table maps flows to backends. It never changes.
type Table struct {
	slots []uint16
}

// Sort puts backends in the order to which a Table's results refer.
func Sort(backends []Backend) {
	slices.SortFunc(backends, func(a, b Backend) int { return a.Addr.Compare(b.Addr) })
}

// New sorts backends, which must be distinct and at least one, and shares size
// slots among them. Size must be a prime no smaller than their number.
func New(backends []Backend, size int) *Table {
	Sort(backends)
	heaviest := 0
	for _, b := range backends {
		heaviest = max(heaviest, b.Weight)
	}

	// Each backend walks the slots in an order of its own.
	type walk struct{ at, step, credit int }
	walks := make([]walk, len(backends))
	for i, b := range backends {
		e := packet.NewEndpoint(0, b.Addr)
		h := mix(mix(mix(e.Meta)^e.Head) ^ e.Tail)
		// The opening credit buys a slot in the first round, however light the backend.
		walks[i] = walk{int(h % uint64(size)), int(mix(h)%uint64(size-1)) + 1, heaviest - b.Weight}
	}

	slots := make([]uint16, size)
	taken := make([]bool, size)
	for left := size; left > 0; {
		for i := 0; i < len(walks) && left > 0; i++ {
			w := &walks[i]
			if w.credit += backends[i].Weight; w.credit < heaviest {
				continue
			}
			w.credit -= heaviest
			for taken[w.at] {
				if w.at += w.step; w.at >= size {
					w.at -= size
				}
			}
			slots[w.at], taken[w.at] = uint16(i), true
			left--
		}
	}
	return &Table{slots}
}

// Pick returns the place of a flow's backend in the sorted list.
func (t *Table) Pick(flow *packet.Tuple) int {
	h := mix(mix(flow.Meta) ^ flow.Addrs[0])
	if flow.IPv6() {
		h = mix(mix(mix(h^flow.Addrs[1])^flow.Addrs[2]) ^ flow.Addrs[3])
	}
	return int(t.slots[h>>32*uint64(len(t.slots))>>32])
}

// mix is the output function of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
