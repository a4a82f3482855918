package fastpath

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"

	"github.com/weir-lb/weir/bpf"
)

const (
	stallTimeout = 4 * heartbeat
	// No event tells of a change to the number of queues.
	surveyInterval = time.Second
)

// A crew keeps a worker's socket on every queue, as queues, MTUs and the members
// of bonds change. Engines, and so flows and counters, outlast the workers.
type crew struct {
	config  Config
	maps    *bpf.Maps
	pins    *pins // nil if nothing is to outlast the process
	lane    *lane
	courier *courier
	links   []link
	cpus    []int
	engines []*engine

	attached []*device
	bound    *plan // nil while no worker runs
	wiring   atomic.Pointer[wiring]
	capture  atomic.Pointer[Capture]
	running  sync.WaitGroup
	resets   resets
	changed  chan struct{}

	mu         sync.Mutex // never held across a slow call
	workers    []*worker
	interfaces []InterfaceStats
	fault      error
}

func (c *crew) device(tool *ethtool.Ethtool, p *port) (*device, error) {
	if i := slices.IndexFunc(c.attached, func(d *device) bool { return d.ifindex == p.device.Attrs().Index }); i >= 0 {
		return c.attached[i], nil
	}
	d, err := c.openDevice(tool, p)
	if err == nil {
		c.attached = append(c.attached, d)
	}
	return d, err
}

// serves reports whether the sockets that are bound will do for p.
func (c *crew) serves(p *plan) bool {
	b := c.bound
	return b != nil && slices.Equal(b.devices, p.devices) && slices.Equal(b.queues, p.queues) && p.sockets.FrameLen <= max(b.sockets.FrameLen, c.workers[0].umem.FrameLen())
}

var errRebinding = errors.New("the interfaces have changed, and their queues are getting new sockets")

// follow carries out a plan. New sockets take some tens of milliseconds, in which packets are lost.
func (c *crew) follow(p *plan) error {
	if c.serves(p) {
		c.wiring.Store(p.wiring)
		return c.detach(p.devices) // a survey that failed may have left one
	}
	if c.bound != nil {
		c.config.Log.Info("the interfaces have changed; binding their queues again")
		c.setFault(errRebinding)
	}
	if err := errors.Join(c.dismiss(), c.detach(p.devices)); err != nil {
		return err
	}
	for i, d := range p.devices {
		d.queues = p.queues[i]
	}
	c.wiring.Store(p.wiring)
	for id, cpu := range c.cpus {
		w, err := openWorker(id, len(c.cpus), cpu, p.devices, p.sockets)
		if err == nil {
			w.engine, w.wiring, w.courier, w.capture = c.engines[id], &c.wiring, c.courier, &c.capture
			err = c.start(w)
		}
		if err != nil {
			return errors.Join(err, c.dismiss())
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.bound, c.interfaces = p, p.describe(c.config.Interfaces, c.workers[0])
	return nil
}

func (c *crew) start(w *worker) error {
	w.alive.Store(int64(monotonic()))
	c.mu.Lock()
	c.workers = append(c.workers, w)
	c.mu.Unlock()
	pinned := make(chan error)
	c.running.Go(func() {
		err := w.pin()
		if pinned <- err; err != nil {
			return
		}
		if err := w.run(); err != nil {
			c.config.Log.Error("worker stopped", "cpu", w.cpu, "error", err)
		}
	})
	return <-pinned
}

// dismiss ends the workers, and closes their sockets.
func (c *crew) dismiss() (err error) {
	c.mu.Lock()
	workers := c.workers
	c.workers, c.bound = nil, nil
	c.mu.Unlock()
	for _, w := range workers {
		w.stop.Store(true)
		w.umem.Interrupt()
	}
	c.running.Wait()
	for _, w := range workers {
		err = errors.Join(err, w.umem.Close())
	}
	return err
}

// detach leaves all devices but the given ones.
func (c *crew) detach(kept []*device) (err error) {
	for _, d := range c.attached {
		if !slices.Contains(kept, d) {
			err = errors.Join(err, d.detach())
		}
	}
	c.attached = slices.Clone(kept)
	return err
}

// close leaves the devices that are pinned attached.
func (c *crew) close() error {
	err := c.dismiss()
	for _, d := range c.attached {
		err = errors.Join(err, d.close())
	}
	if c.lane != nil {
		err = errors.Join(err, c.lane.Close())
	}
	return err
}

// tend follows the interfaces until stop is closed.
func (c *crew) tend(stop <-chan struct{}) {
	ticker := time.NewTicker(surveyInterval)
	defer ticker.Stop()
	for events := c.subscribe(stop); ; {
		select {
		case <-stop:
			return
		case <-ticker.C:
			if events == nil {
				events = c.subscribe(stop)
			}
		case event, open := <-events:
			if !open {
				events = nil
			} else if !c.concerns(event.Attrs().Index) {
				continue
			}
		}
		p, err := c.survey()
		if err == nil {
			err = c.follow(p)
		}
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			c.setFault(err)
		}
	}
}

// subscribe returns nil if it fails. Changes are then only slower to be seen.
func (c *crew) subscribe(stop <-chan struct{}) chan netlink.LinkUpdate {
	events := make(chan netlink.LinkUpdate, 256)
	if netlink.LinkSubscribe(events, stop) != nil {
		return nil
	}
	return events
}

func (c *crew) concerns(ifindex int) bool {
	return slices.ContainsFunc(c.attached, func(d *device) bool { return d.ifindex == ifindex }) ||
		slices.ContainsFunc(c.links, func(l link) bool { return l.ifindex == ifindex })
}

func (c *crew) setFault(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fault = err
}

func (c *crew) faults() (faults []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fault != nil {
		faults = append(faults, c.fault.Error())
	}
	for id, w := range c.workers {
		if monotonic()-time.Duration(w.alive.Load()) > stallTimeout {
			faults = append(faults, fmt.Sprintf("worker %d has stalled; see what else runs on CPU %d", id, w.cpu))
		}
	}
	return faults
}
