package engine

import (
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// An outgoing is a segment that the engine sends besides its jobs. A job causes at most one.
type outgoing struct {
	tuple   packet.Tuple
	segment packet.Segment
	options packet.Options
	to      flow.Adjacency
	hash    flow.Hash
}

func (e *Engine) emit(t packet.Tuple, s packet.Segment, o packet.Options, to flow.Adjacency, h flow.Hash) {
	if to != 0 && len(e.outbox) < cap(e.outbox) {
		e.outbox = append(e.outbox, outgoing{t, s, o, to, h})
	}
}

// HasOutgoing reports whether to call SendOutgoing, after the jobs have been sent.
func (e *Engine) HasOutgoing() bool { return len(e.outbox) > 0 }

// SendOutgoing calls send with each segment that the engine has made.
func (e *Engine) SendOutgoing(send func(*Job)) {
	j := &e.piece
	for i := range e.outbox {
		o := &e.outbox[i]
		j.Frame = j.Buffer[packet.Headroom:]
		j.MakeSegment(&o.tuple, o.segment, o.options)
		j.SetMACs(e.table.Links[o.to.Link()].MAC, o.to.MAC())
		j.Out = o.to
		j.Hash = o.hash
		e.Count.Made++
		send(j)
	}
	e.outbox = e.outbox[:0]
}

// HasReminders reports whether to call Remind. It is cheap enough for every round of a worker.
func (e *Engine) HasReminders() bool { return len(e.shared.Reminders) > 0 }

// Remind takes up to a batch of the Reminders, which leaves segments for SendOutgoing.
func (e *Engine) Remind(now time.Duration) {
	e.begin(false, now)
	for range BatchSize {
		select {
		case reply := <-e.shared.Reminders:
			e.probeClient(&reply)
		default:
			return
		}
	}
}
