package fastpath

import (
	"slices"

	"github.com/weir-lb/weir/fastpath/xsk"
)

// An assignment is a worker's sockets, and the wiring by which it numbers their ports. It never
// changes. A worker takes up the next between two rounds, so a change costs it no packet.
type assignment struct {
	wiring   *wiring
	groups   []socketGroup
	credited []*boundSocket
	retired  []*boundSocket // to be taken out of their UMEMs
	taken    chan struct{}  // closed once they are
}

// A socketGroup is the sockets that share a UMEM.
type socketGroup struct {
	umem   *xsk.UMEM
	queues []queue
	out    []*xsk.Socket // by port; another UMEM's where this one has none that sends
}

type queue struct {
	port   int
	socket *xsk.Socket
}

// assign gives each worker its part of sockets. It returns once no worker uses the retired ones.
func (p *workerPool) assign(w *wiring, sockets, retired []*boundSocket) {
	p.mu.Lock()
	p.sockets = sockets
	p.mu.Unlock()

	for id, worker := range p.workers {
		others := func(s *boundSocket) bool { return s.worker != id }
		next := newAssignment(w, slices.DeleteFunc(slices.Clone(sockets), others))
		next.retired = slices.DeleteFunc(slices.Clone(retired), others)
		previous := worker.next.Swap(next)
		// A new wiring alone can wait until the worker has a packet.
		if len(next.retired) > 0 || len(next.groups) != len(previous.groups) {
			worker.poller.Wake()
		}
		if len(next.retired) > 0 {
			worker.await(next)
		}
	}
}

func newAssignment(w *wiring, sockets []*boundSocket) *assignment {
	a := &assignment{wiring: &wiring{slices.Clone(w.ports), slices.Clone(w.links)}, taken: make(chan struct{})}
	senders := make([]*xsk.Socket, len(w.ports))
	for _, s := range sockets {
		port := w.portOf(s.device.ifindex)
		a.wiring.ports[port].unfinished = s.device.virtual()
		if s.Sends() && senders[port] == nil {
			senders[port] = s.Socket
		}
		if s.credit != nil {
			a.credited = append(a.credited, s)
		}
	}
	for i := range a.wiring.links {
		link := &a.wiring.links[i]
		link.active = slices.DeleteFunc(slices.Clone(link.active), func(port int) bool { return senders[port] == nil })
	}

	for _, umem := range umemsOf(sockets) {
		g := socketGroup{umem: umem, out: slices.Clone(senders)}
		for _, s := range sockets {
			if s.UMEM() != umem {
				continue
			}
			port := w.portOf(s.device.ifindex)
			g.queues = append(g.queues, queue{port, s.Socket})
			if s.Sends() {
				g.out[port] = s.Socket
			}
		}
		a.groups = append(a.groups, g)
	}
	return a
}

// takeUp is for the worker's own goroutine, while that runs.
func (w *worker) takeUp(a *assignment) {
	for _, s := range a.retired {
		s.UMEM().Remove(s.Socket)
	}
	umems := make([]*xsk.UMEM, len(a.groups))
	for i, g := range a.groups {
		umems[i] = g.umem
	}
	w.poller.Watch(umems...)
	w.assignment = a
	close(a.taken)
}

func (w *worker) await(a *assignment) {
	select {
	case <-a.taken:
	case <-w.exited:
		if w.assignment != a {
			w.takeUp(a)
		}
	}
}
