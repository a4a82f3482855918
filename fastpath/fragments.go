package fastpath

import (
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/fragment"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// gather gives each fragment the ports of its datagram, and returns those that must wait for them.
func (e *engine) gather(fragments jobSet) (done jobSet) {
	for ; fragments != 0; fragments = fragments.rest() {
		j := &e.jobs[fragments.first()]
		if j.Part == packet.First {
			verdict, held := e.fragments.First(&j.Packet, e.now)
			j.id, e.released = verdict.ID, append(e.released, held)
			continue
		}
		switch verdict, fate := e.fragments.Later(&j.Packet, j.in, e.now); fate {
		case fragment.Known:
			j.id, j.Tuple.Meta = verdict.ID, verdict.Meta
			continue
		case fragment.Waiting:
			e.count.held++
		case fragment.Refused:
			e.drop(dropFragment)
		}
		done |= only(fragments.first())
	}
	return done
}

// recall makes a batch of the fragments whose wait is over, and returns its size.
func (e *engine) recall() (n int) {
	for len(e.released) > 0 && n < batchSize {
		last, j := len(e.released)-1, &e.jobs[n]
		j.Buffer = e.scratch[n][:]
		if j.Frame, j.in = e.fragments.Take(&e.released[last], j.Buffer[packet.Headroom:packet.Headroom]); j.Frame == nil {
			e.released = e.released[:last]
			continue
		}
		n++
	}
	e.count.made += counter(n)
	return n
}

// divide calls send with each fragment of a job that has an mtu. Packets are divided before they
// enter a tunnel, so that its far end need not reassemble them.
func (e *engine) divide(j *job, send func(*job)) {
	piece, to := &e.piece, &e.table.links[j.out.Link()]
	piece.out, piece.Hash, piece.Flow = j.out, j.Hash, j.Flow
	var added counter // the first takes the place of the whole
	for p := range j.Fragments(int(j.mtu), &piece.Packet) {
		if j.Flow.Status().Action() == flow.Encapsulate {
			e.encapsulate(p, j)
			p.SetMACs(to.mac, j.out.MAC())
		}
		e.count.made, added = e.count.made+added, 1
		send(piece)
	}
}
