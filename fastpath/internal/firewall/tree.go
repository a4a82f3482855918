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
	hull := box{rule: rule}
	longest := 0 // the dimension with the most intervals
	lists := 0   // how many dimensions have more than one
	for d, set := range r {
		if len(set) == 0 {
			return nil
		}
		hull.sides[d] = interval{set[0].first, set[len(set)-1].last}
		if len(set) > len(r[longest]) {
			longest = d
		}
		if len(set) > 1 {
			lists++
		}
	}
	if lists > 1 {
		hull.region = r
	}
	for _, side := range r[longest] {
		b := hull
		b.sides[longest] = side
		list = append(list, &b)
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

// A node splits boxes at a pivot in one dimension. Those that lie across it are searched
// from both sides, and split in other ways. So no box is stored twice.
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

// The places of a box, relative to a node's pivot.
const (
	below = iota
	above
	across
	places
)

// build returns the tree of boxes, which must be in the order of their rules.
func build(boxes []*box, depth int) *node {
	if len(boxes) == 0 {
		return nil
	}
	var n *node
	if len(boxes) > leafBoxes && depth < maxDepth {
		n = bestSplit(boxes)
	}
	if n == nil {
		return &node{first: boxes[0].rule, leaf: boxes}
	}
	var parts [places][]*box
	for _, b := range boxes {
		place := n.place(b)
		parts[place] = append(parts[place], b)
	}
	n.below = build(parts[below], depth+1)
	n.above = build(parts[above], depth+1)
	n.across = build(parts[across], depth+1)
	return n
}

// bestSplit returns the node that leaves a search the fewest boxes, or nil if no pivot separates any.
func bestSplit(boxes []*box) (best *node) {
	fewest := len(boxes) + 1
	for d := range dimensions {
		candidate := node{first: boxes[0].rule, dimension: d, pivot: pivot(boxes, d)}
		var counts [places]int
		for _, b := range boxes {
			counts[candidate.place(b)]++
		}
		searched := max(counts[below], counts[above]) + counts[across]
		if searched < fewest && slices.Max(counts[:]) < len(boxes) {
			best = new(candidate)
			fewest = searched
		}
	}
	return best
}

func (n *node) place(b *box) int {
	switch side := &b.sides[n.dimension]; {
	case side.last.Less(n.pivot):
		return below
	case side.first.Less(n.pivot):
		return across
	}
	return above
}

// pivot is the median of the distinct places at which boxes begin.
func pivot(boxes []*box, d int) cidr.Number {
	var starts []cidr.Number
	step := len(boxes)/samples | 1
	for i := 0; i < len(boxes); i += step {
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
