package engine

import (
	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/fragment"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// matchFragments gives each fragment the ports of its datagram, and returns those that are held for them or dropped.
func (e *Engine) matchFragments(fragments jobSet) (done jobSet) {
	for ; fragments != 0; fragments = fragments.rest() {
		j := &e.Jobs[fragments.first()]
		if j.Part == packet.First {
			datagram, held := e.shared.Fragments.First(&j.Packet, e.now)
			j.id = datagram.ID
			e.released = append(e.released, held)
			continue
		}
		datagram, fate := e.shared.Fragments.Later(&j.Packet, j.In, e.now)
		switch fate {
		case fragment.Known:
			j.id = datagram.ID
			j.Tuple.Meta = datagram.Meta
			continue
		case fragment.Waiting:
			e.Count.Held++
		case fragment.Refused:
			e.Drop(counters.DropFragment)
		}
		done |= only(fragments.first())
	}
	return done
}

// LoadReleased makes a batch of the held fragments whose first has now come, and returns its size.
func (e *Engine) LoadReleased() (n int) {
	for len(e.released) > 0 && n < BatchSize {
		last := len(e.released) - 1
		j := &e.Jobs[n]
		j.Buffer = e.Scratch(n)
		j.Frame, j.In = e.shared.Fragments.Take(&e.released[last], j.Buffer[packet.Headroom:packet.Headroom])
		if j.Frame == nil {
			e.released = e.released[:last]
			continue
		}
		n++
	}
	e.Count.Made += counters.Counter(n)
	return n
}

// Fragment calls send with each fragment of a job that has FragmentTo. Packets are
// fragmented before they enter a tunnel, so that its far end need not reassemble them.
func (e *Engine) Fragment(j *Job, send func(*Job)) {
	piece := &e.piece
	piece.Out = j.Out
	piece.Hash = j.Hash
	piece.Flow = j.Flow
	first := true
	for p := range j.Fragments(int(j.FragmentTo), &piece.Packet) {
		if j.Flow.Status().Action() == flow.Encapsulate {
			e.encapsulate(p, j)
			p.SetMACs(e.table.Links[j.Out.Link()].MAC, j.Out.MAC())
		}
		if !first { // which takes the place of the whole
			e.Count.Made++
		}
		first = false
		send(piece)
	}
}
