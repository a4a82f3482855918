package fastpath

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/bpf"
)

const (
	stallTimeout = 4 * heartbeat
	// No driver needs this long to attach a program or to bind a UMEM's sockets.
	hangTimeout = 10 * time.Second
)

// A workerPool keeps a worker's socket on every queue, as interfaces, queues, MTUs and the members
// of bonds change. The workers run from start to close, and only their sockets are replaced.
// After Open, one goroutine changes it: the one that watches the links.
type workerPool struct {
	config  Config
	maps    *bpf.Maps
	pins    *pins // nil if nothing is to outlast the process
	lane    *lane
	courier *courier
	cards   *inspector
	cpus    []int
	engines []*engine
	workers []*worker

	traces   []trace // in the order of config.Interfaces
	attached []*device
	unserved map[int]tagOffloads // by ifindex: what Weir has turned off on ports that it then failed to open
	capture  atomic.Pointer[Capture]
	running  sync.WaitGroup
	resets   *resets
	changed  chan struct{}

	mu         sync.Mutex // for the readers of what follows; never held across a slow call
	sockets    []*boundSocket
	interfaces []InterfaceStats
	problems   []error
}

func newWorkerPool(c Config, links []link) (*workerPool, error) {
	cards, err := newInspector()
	if err != nil {
		return nil, err
	}
	p := &workerPool{config: c, cards: cards, courier: newCourier(), resets: newResets(hasCarrier)}
	p.changed = make(chan struct{}, 1)
	p.unserved = make(map[int]tagOffloads)
	p.traces = tracesOf(c.Interfaces, links)
	for _, t := range p.traces {
		p.interfaces = append(p.interfaces, InterfaceStats{Name: t.name, Ifindex: t.ifindex})
	}
	return p, nil
}

// start runs a worker for each engine, and gives them the sockets of the first plan.
func (p *workerPool) start(first *plan) error {
	for id, cpu := range p.cpus {
		w, err := newWorker(cpu, p.engines[id], p.config.BusyPoll)
		if err != nil {
			return err
		}
		w.courier, w.capture = p.courier, &p.capture
		p.workers = append(p.workers, w)
		if err := p.launch(w); err != nil {
			return err
		}
	}
	if err := errors.Join(p.follow(first)...); err != nil {
		return err
	}
	return p.pins.detachRest(p.cards, p.attached)
}

func (p *workerPool) launch(w *worker) error {
	pinned := make(chan error)
	p.running.Go(func() {
		defer close(w.exited)
		err := w.pin()
		pinned <- err
		if err != nil {
			return
		}
		if err := w.run(); err != nil {
			p.config.Log.Error("worker stopped", "cpu", w.cpu, "error", err)
		}
	})
	return <-pinned
}

// close stops the workers, and leaves the devices that are pinned attached.
func (p *workerPool) close() (err error) {
	for _, w := range p.workers {
		w.stop.Store(true)
		w.poller.Wake()
	}
	p.running.Wait()
	for _, w := range p.workers {
		err = errors.Join(err, w.poller.Close())
	}

	p.mu.Lock()
	sockets := p.sockets
	p.sockets = nil
	p.mu.Unlock()
	for _, umem := range umemsOf(sockets) {
		err = errors.Join(err, umem.Close())
	}
	for _, d := range p.attached {
		if p.pins == nil {
			err = errors.Join(err, d.detach(p.cards))
		} else {
			err = errors.Join(err, d.close())
		}
	}
	err = errors.Join(err, p.restoreUnserved(new(wiring)))
	if p.pins != nil && p.pins.discarded {
		err = errors.Join(err, p.pins.clear(p.cards))
	}
	if p.lane != nil {
		err = errors.Join(err, p.lane.Close())
	}
	return errors.Join(err, p.cards.close())
}

func (p *workerPool) setProblems(problems []error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.problems = slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

func (p *workerPool) faults() (faults []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, err := range p.problems {
		faults = append(faults, err.Error())
	}
	if p.resets.hangs() {
		faults = append(faults, "a driver has not finished setting up its queues; see dmesg")
	}
	for id, w := range p.workers {
		if monotonic()-time.Duration(w.alive.Load()) > stallTimeout {
			faults = append(faults, fmt.Sprintf("worker %d has stalled; see what else runs on CPU %d", id, w.cpu))
		}
	}
	return faults
}
