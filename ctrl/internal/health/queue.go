package health

import (
	"container/heap"

	"github.com/weir-lb/weir/ctrl/model"
)

// A queue holds probes that are due. The owner with the fewest in flight goes first, and equals take turns,
// so that one with thousands delays no other.
type queue struct {
	shares  map[model.Key]*share // of the owners with a probe that is due or in flight
	waiting shareHeap            // those with one that is due
	turns   uint64
	slots   int // that are taken
}

// A share is one owner's part of a queue.
type share struct {
	owner    model.Key
	due      []*task
	inFlight int
	turn     uint64
	index    int // in the heap, while any is due
}

func (q *queue) push(t *task) {
	if q.shares == nil {
		q.shares = make(map[model.Key]*share)
	}
	s := q.shares[t.owner]
	if s == nil {
		s = &share{owner: t.owner}
		q.shares[t.owner] = s
	}
	s.due = append(s.due, t)
	if len(s.due) == 1 {
		s.turn = q.nextTurn()
		heap.Push(&q.waiting, s)
	}
}

func (q *queue) nextTurn() uint64 {
	q.turns++
	return q.turns
}

// first returns the share whose turn it is, or nil if no probe is due.
func (q *queue) first() *share {
	if len(q.waiting) == 0 {
		return nil
	}
	return q.waiting[0]
}

// pop takes a probe of the first share, which is in flight until finish is called.
func (q *queue) pop() *task {
	s := q.first()
	t := s.due[0]
	s.due[0] = nil
	s.due = s.due[1:]
	s.inFlight++
	s.turn = q.nextTurn()
	if len(s.due) == 0 {
		heap.Pop(&q.waiting)
	} else {
		heap.Fix(&q.waiting, 0)
	}
	return t
}

func (q *queue) finish(s *share) {
	s.inFlight--
	if len(s.due) > 0 {
		heap.Fix(&q.waiting, s.index)
	} else if s.inFlight == 0 {
		delete(q.shares, s.owner)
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
