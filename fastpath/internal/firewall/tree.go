package firewall

import (
	"cmp"
	"slices"
	"sort"

	"github.com/weir-lb/weir/fastpath/internal/cidr"
)

// A point is a flow's source, destination, protocol, source port and port.
type point [dimensions]cidr.Number

const dimensions = 5

// An interval includes both its ends.
type interval struct{ first, last cidr.Number }

func compare(a, b cidr.Number) int { return cmp.Or(cmp.Compare(a.Hi, b.Hi), cmp.Compare(a.Lo, b.Lo)) }

// A region is the points that a rule matches.
type region [dimensions][]interval

func (r *region) has(p *point) bool {
	for d, set := range r {
		i := sort.Search(len(set), func(i int) bool { return !set[i].last.Less(p[d]) })
		if i == len(set) || p[d].Less(set[i].first) {
			return false
		}
	}
	return true
}

// A box is around a part of a rule's region.
type box struct {
	sides  [dimensions]interval
	rule   int
	region *region // nil if all of the box is in it
}

// boxes cuts r only along its longest set, so that lists add up and do not multiply.
func (r *region) boxes(rule int) (list []*box) {
	hull, longest, lists := box{rule: rule}, 0, 0
	for d, set := range r {
		if len(set) == 0 {
			return nil
		}
		if hull.sides[d] = (interval{set[0].first, set[len(set)-1].last}); len(set) > len(r[longest]) {
			longest = d
		}
		lists += index(len(set) > 1)
	}
	if lists > 1 {
		hull.region = r
	}
	for _, hull.sides[longest] = range r[longest] {
		list = append(list, new(hull))
	}
	return list
}

func (b *box) has(p *point) bool {
	for d := range b.sides {
		if side := &b.sides[d]; p[d].Less(side.first) || side.last.Less(p[d]) {
			return false
		}
	}
	return b.region == nil || b.region.has(p)
}

// A node parts boxes at a pivot in one dimension. Those that lie across it are searched
// from both sides, and parted in other ways. So no box is stored twice.
type node struct {
	first                int // the earliest of its rules
	dimension            int
	pivot                cidr.Number
	below, above, across *node
	leaf                 []*box // in the order of their rules
}

const (
	leafBoxes = 2
	maxDepth  = 48
	samples   = 63 // of which a pivot is the median
)

// grow needs boxes in the order of their rules.
func grow(boxes []*box, depth int) *node {
	if len(boxes) == 0 {
		return nil
	}
	n, least := &node{first: boxes[0].rule, leaf: boxes}, len(boxes)+1
	if len(boxes) <= leafBoxes || depth == maxDepth {
		return n
	}
	for d := range dimensions {
		candidate := node{first: n.first, dimension: d, pivot: pivot(boxes, d)}
		var counts [3]int
		for _, b := range boxes {
			counts[candidate.place(b)]++
		}
		if searched := max(counts[0], counts[1]) + counts[2]; searched < least && slices.Max(counts[:]) < len(boxes) {
			*n, least = candidate, searched
		}
	}
	if n.leaf != nil {
		return n
	}
	var parts [3][]*box
	for _, b := range boxes {
		parts[n.place(b)] = append(parts[n.place(b)], b)
	}
	n.below, n.above, n.across = grow(parts[0], depth+1), grow(parts[1], depth+1), grow(parts[2], depth+1)
	return n
}

// place returns 0 for below, 1 for above and 2 for across.
func (n *node) place(b *box) int {
	side := &b.sides[n.dimension]
	if side.last.Less(n.pivot) {
		return 0
	}
	return 1 + index(side.first.Less(n.pivot))
}

// pivot is the median of the distinct places at which boxes begin.
func pivot(boxes []*box, d int) cidr.Number {
	var starts []cidr.Number
	for i := 0; i < len(boxes); i += len(boxes)/samples | 1 {
		starts = append(starts, boxes[i].sides[d].first)
	}
	slices.SortFunc(starts, compare)
	starts = slices.Compact(starts)
	return starts[len(starts)/2]
}

// search returns the earliest rule that has p, if that comes before best.
func (n *node) search(p *point, best int) int {
	for n != nil && n.first < best {
		for _, b := range n.leaf {
			if b.rule >= best || b.has(p) {
				return min(b.rule, best)
			}
		}
		if n.across != nil {
			best = n.across.search(p, best)
		}
		if p[n.dimension].Less(n.pivot) {
			n = n.below
		} else {
			n = n.above
		}
	}
	return best
}
