package fastpath

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/xsk"
)

// A boundSocket is a worker's socket on one queue.
type boundSocket struct {
	*xsk.Socket
	device    *device
	queue     int
	worker    int
	credit    *bpf.Credit // nil in copy mode, where the host's packets need no frame of Weir's
	footprint int         // its share of its UMEM's, in bytes
}

func umemsOf(sockets []*boundSocket) (umems []*xsk.UMEM) {
	for _, s := range sockets {
		if !slices.Contains(umems, s.UMEM()) {
			umems = append(umems, s.UMEM())
		}
	}
	return umems
}

// follow carries out a plan, and returns its faults. It touches no socket that will still do.
func (p *workerPool) follow(next *plan) []error {
	next.note(p.closeSockets(next.wiring, next.outgrows))
	p.openSockets(next)
	p.describe(next.wiring)
	return next.faults
}

func (p *plan) outgrows(s *boundSocket) bool {
	n := p.needs[p.portOf(s.device.ifindex)]
	switch {
	case n.closed:
		return true
	case n.queues == 0:
		return false
	case s.queue >= n.queues, s.Sends() && s.queue >= n.duplex:
		return true
	case s.ZeroCopy():
		return !s.UMEM().Holds(n.portFrameLen)
	}
	return !s.UMEM().Holds(n.frameLen)
}

// closeSockets gives the workers a wiring, and takes from them the sockets that are stale.
func (p *workerPool) closeSockets(w *wiring, stale func(*boundSocket) bool) (err error) {
	var kept, closing []*boundSocket
	for _, s := range p.sockets {
		if stale(s) {
			closing = append(closing, s)
		} else {
			kept = append(kept, s)
		}
	}
	p.assign(w, kept, closing)
	if len(closing) == 0 {
		return nil
	}

	var ports []int
	for _, s := range closing {
		if s.ZeroCopy() {
			ports = append(ports, s.device.ifindex)
		}
	}
	return p.resets.during(w.linksOn(ports...), func() error {
		for _, s := range closing {
			err = errors.Join(err, s.Close())
		}
		for _, umem := range umemsOf(closing) {
			if len(umem.Sockets) == 0 {
				err = errors.Join(err, umem.Close())
			}
		}
		awaitRelease(ports)
		return err
	})
}

// awaitRelease follows the closing of zero-copy sockets on some ports. The kernel hands their queues back to the
// driver some milliseconds later, and tells nobody. A carrier that drops then is still Weir's doing.
func awaitRelease(ports []int) {
	if len(ports) > 0 {
		time.Sleep(100 * time.Millisecond)
	}
}

// openSockets binds the queues that have no socket, while the workers serve the others.
func (p *workerPool) openSockets(next *plan) {
	for {
		layouts := layOut(p.demands(next), bufferBudget-p.footprint())
		failed, err := p.openUMEMs(next.wiring, layouts)
		if err == nil {
			return
		}
		if errors.Is(err, xsk.ErrLockedMemory) {
			next.note(lockedMemoryError(layouts))
			return
		}
		if failed == nil {
			next.note(err)
			return
		}

		n := &next.needs[next.portOf(failed.ifindex)]
		if errors.Is(err, xsk.ErrNoZeroCopy) {
			p.config.Log.Info("the driver refuses zero-copy as it is set up; using copy mode", "interface", failed.name, "cause", err)
			failed.noZeroCopyAt = n.portFrameLen
			continue
		}
		next.note(fmt.Errorf("%s: %w", failed.name, err))
		failed.bindFailed = true
		n.queues = 0
	}
}

func (p *workerPool) footprint() (bytes int) {
	for _, s := range p.sockets {
		bytes += s.footprint
	}
	return bytes
}

func (p *workerPool) demands(next *plan) (list []demand) {
	for _, n := range next.needs {
		bound := make([]bool, n.queues)
		for _, s := range p.sockets {
			if s.device == n.device && s.queue < n.queues {
				bound[s.queue] = true
			}
		}
		if !slices.Contains(bound, false) {
			continue
		}
		zeroCopy := p.mayUseZeroCopy(n)
		for queue := range n.queues {
			if bound[queue] {
				continue
			}
			d := demand{ifindex: n.device.ifindex, queue: queue, frameLen: n.frameLen, apart: n.device.bindFailed}
			d.worker, d.duplex = queue%len(p.workers), queue < n.duplex
			// The queues that virtio adds for XDP go with the program, which can be before the kernel has released
			// their sockets. The driver then keeps using a zero-copy socket's freed memory, and the machine crashes.
			if zeroCopy && queue < n.queues-n.device.extra {
				d.zeroCopy, d.frameLen = true, n.portFrameLen
			}
			list = append(list, d)
		}
	}
	return list
}

func (p *workerPool) mayUseZeroCopy(n need) bool {
	d := n.device
	// The express lane would have to copy all that it sends from a zero-copy socket's frames.
	if p.config.NoZeroCopy || p.lane != nil || d.mode == XDPGeneric || d.noZeroCopyAt == n.portFrameLen {
		return false
	}
	if features, known := p.cards.netdev.features(d.ifindex); known {
		return features&xdpZeroCopy != 0
	}
	return !d.virtual() // none of those had it before Linux 6.3
}

// openUMEMs stops at the first that fails, and returns the device that is to blame, if one is.
func (p *workerPool) openUMEMs(w *wiring, layouts []umemLayout) (*device, error) {
	for _, l := range layouts {
		l.config.BusyPoll = p.config.BusyPoll
		var ports []int
		if !l.config.Copy { // or else the driver never hears of the socket
			for _, q := range l.queues {
				ports = append(ports, q.Ifindex)
			}
		}
		var umem *xsk.UMEM
		err := p.resets.during(w.linksOn(ports...), func() (err error) {
			umem, err = xsk.Open(l.queues, l.config)
			if err != nil {
				awaitRelease(ports)
			}
			return err
		})
		if failure, ok := errors.AsType[*xsk.QueueError](err); ok {
			return p.deviceAt(failure.Queue.Ifindex), err
		} else if err != nil {
			return nil, err
		}

		added, err := p.register(umem, l)
		if err != nil {
			return nil, errors.Join(err, umem.Close())
		}
		p.assign(w, slices.Concat(p.sockets, added), nil)
	}
	return nil, nil
}

// register has the steering programs feed a new UMEM's sockets.
func (p *workerPool) register(umem *xsk.UMEM, l umemLayout) (added []*boundSocket, err error) {
	share := l.config.Footprint(l.queues) / len(l.queues)
	for i, q := range l.queues {
		if q.ID >= bpf.MaxQueues {
			return nil, fmt.Errorf("an interface has more than %d queues; set fewer with 'ethtool -L'", bpf.MaxQueues)
		}
		s := &boundSocket{Socket: umem.Sockets[i], device: p.deviceAt(q.Ifindex), queue: q.ID, worker: l.worker, footprint: share}
		credit := s.device.steering.Credit(q.ID)
		credit.Reset(s.ZeroCopy())
		if s.ZeroCopy() {
			s.credit = credit
			s.renewCredit()
		}
		if err := s.device.steering.SetSocket(q.ID, s.FD()); err != nil {
			return nil, err
		}
		added = append(added, s)
	}
	return added, nil
}

// So many of a zero-copy socket's frames stay with the card for the host's packets. The kernel copies
// each of those and uses its frame again, so this need cover only a burst.
const hostReserve = 256

// renewCredit lets XDP use all the socket's frames but the reserve. It works from what the kernel
// holds now, so an error of one call, at most the driver's current batch, does not carry over.
func (s *boundSocket) renewCredit() {
	offered := s.credit.Offered() // first: a packet that arrives between the two then counts twice, and not never
	s.credit.Allow(offered + uint64(s.Room(hostReserve)))
}

func lockedMemoryError(layouts []umemLayout) error {
	size := 0
	for _, l := range layouts {
		size += l.config.LockedSize(l.queues)
	}
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // fails only for a limit that does not exist
	return fmt.Errorf("packet buffers need %d MiB of locked memory, and the limit is %d MiB; "+
		"raise it (ulimit -l, or LimitMEMLOCK= in systemd) or grant CAP_IPC_LOCK", size>>20, limit.Cur>>20)
}
