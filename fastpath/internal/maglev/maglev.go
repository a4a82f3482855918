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

	// Each backend walks the slots in an order of its own.
	type walk struct{ at, step int }
	walks := make([]walk, len(backends))
	for i, b := range backends {
		e := packet.NewEndpoint(0, b.Addr)
		h := mix(mix(mix(e.Meta)^e.Head) ^ e.Tail)
		walks[i] = walk{int(h % uint64(size)), int(mix(h)%uint64(size-1)) + 1}
	}

	slots := make([]uint16, size)
	taken := make([]bool, size)
	order := turns(backends, size)
	for left := size; left > 0; left -= len(order) {
		for _, i := range order[:min(len(order), left)] {
			w := &walks[i]
			for taken[w.at] {
				w.at += w.step
				if w.at >= size {
					w.at -= size
				}
			}
			slots[w.at] = i
			taken[w.at] = true
		}
	}
	return &Table{slots}
}

// turns returns who takes a slot when, up to where that repeats or the table is full.
// In each round a backend earns its weight, and a slot costs the heaviest's.
func turns(backends []Backend, size int) (order []uint16) {
	heaviest := 0
	for _, b := range backends {
		heaviest = max(heaviest, b.Weight)
	}
	credits := make([]int, len(backends))
	for round := 0; round < heaviest && len(order) < size; round++ {
		for i, b := range backends {
			// Each buys its first slot on credit, however light it is.
			if credits[i] >= 0 {
				credits[i] -= heaviest
				order = append(order, uint16(i))
			}
			credits[i] += b.Weight
		}
	}
	return order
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
