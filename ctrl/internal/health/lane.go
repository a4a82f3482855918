package health

import (
	"container/heap"

	"github.com/weir-lb/weir/ctrl/model"
)

// A lane holds probes that are due. The owner with the fewest in flight goes first, and equals take turns,
// so that one with thousands delays no other.
type lane struct {
	shares  map[model.Key]*share // of the owners with a probe that is due or in flight
	waiting shareHeap            // those with one that is due
	turns   uint64
	slots   int // that are taken
}

// A share is one owner's part of a lane.
type share struct {
	owner    model.Key
	due      []*task
	inFlight int
	turn     uint64
	index    int // in the heap, while any is due
}

func (l *lane) push(t *task) {
	if l.shares == nil {
		l.shares = make(map[model.Key]*share)
	}
	s := l.shares[t.owner]
	if s == nil {
		s = &share{owner: t.owner}
		l.shares[t.owner] = s
	}
	s.due = append(s.due, t)
	if len(s.due) == 1 {
		s.turn = l.nextTurn()
		heap.Push(&l.waiting, s)
	}
}

func (l *lane) nextTurn() uint64 {
	l.turns++
	return l.turns
}

// first returns the share whose turn it is, or nil if no probe is due.
func (l *lane) first() *share {
	if len(l.waiting) == 0 {
		return nil
	}
	return l.waiting[0]
}

// pop takes a probe of the first share, which is in flight until land is called.
func (l *lane) pop() *task {
	s := l.first()
	t := s.due[0]
	s.due[0] = nil
	s.due = s.due[1:]
	s.inFlight++
	s.turn = l.nextTurn()
	if len(s.due) == 0 {
		heap.Pop(&l.waiting)
	} else {
		heap.Fix(&l.waiting, 0)
	}
	return t
}

func (l *lane) land(s *share) {
	s.inFlight--
	if len(s.due) > 0 {
		heap.Fix(&l.waiting, s.index)
	} else if s.inFlight == 0 {
		delete(l.shares, s.owner)
	}
}

type shareHeap []*share

func (h *shareHeap) Len() int { return len(*h) }

func (h *shareHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	if a.inFlight != b.inFlight {
		return a.inFlight < b.inFlight
	}
	return a.turn < b.turn
}

func (h *shareHeap) Swap(i, j int) {
	list := *h
	list[i], list[j] = list[j], list[i]
	list[i].index, list[j].index = i, j
}

func (h *shareHeap) Push(x any) {
	s := x.(*share)
	s.index = len(*h)
	*h = append(*h, s)
}

func (h *shareHeap) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return s
}
