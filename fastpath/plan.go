package fastpath

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// MaxCPU is the highest CPU to which a worker can be pinned.
const MaxCPU = 1023

// A plan is the sockets that the interfaces need just now.
type plan struct {
	*wiring
	needs  []need  // by port
	faults []error // of single links and ports; the others go on
}

// A need is what one port should have. Without queues, it gets no new socket.
type need struct {
	device *device // nil if nothing could be attached
	queues int
	duplex int  // those of them on which a socket can also send
	closed bool // it loses the sockets that it has
	// The longest frames of Weir's links on the port, and of the port itself. Under
	// zero-copy the second counts, since the host's packets land in Weir's frames too.
	frameLen, portFrameLen int
}

// survey makes a plan. It leaves the ports that are gone, and attaches to those that are new.
func (p *workerPool) survey() (*plan, error) {
	next, err := p.surveyOnce()
	if err == nil && errors.Is(errors.Join(next.faults...), errStripsTags) {
		return p.surveyOnce() // which now sees that the card does so for good
	}
	return next, err
}

func (p *workerPool) surveyOnce() (*plan, error) {
	w, err := readWiring(p.cards, p.traces)
	if err != nil {
		return nil, err
	}
	p.traces = w.traces(p.traces)
	next := &plan{wiring: w, faults: w.faults()}
	if p.workers == nil && len(next.faults) > 0 { // a start that must fail touches no card
		return next, nil
	}

	// This comes first so that a bond fails over at once, and taking over from a pinned program loses no packet.
	next.note(p.dropDevices(w))
	next.note(p.restoreUnserved(w))
	if p.attached == nil {
		next.note(p.lane.setWiring(w))
	}
	for i := range w.ports {
		n, err := p.surveyPort(w, &w.ports[i])
		next.needs = append(next.needs, n)
		next.note(err)
	}
	next.note(p.lane.setWiring(w))
	p.lane.warn(p.config.Log)
	return next, nil
}

func (p *plan) note(fault error) {
	if fault != nil {
		p.faults = append(p.faults, fault)
	}
}

// dropDevices leaves the devices that are no longer ports, or have lost the program, and closes the sockets that are dead.
func (p *workerPool) dropDevices(w *wiring) error {
	var kept, dropped []*device
	for _, d := range p.attached {
		port := w.portOf(d.ifindex)
		switch {
		case port < 0 || !d.alive():
			dropped = append(dropped, d)
		case d.mayHaveForgotten():
			dropped = append(dropped, d)
			w.ports[port].device.Attrs().Xdp = nil // or else the program that is leaving would be taken for a stranger's
		default:
			kept = append(kept, d)
		}
	}
	err := p.closeSockets(w, func(s *boundSocket) bool { return slices.Contains(dropped, s.device) || s.Unbound() })
	if len(dropped) == 0 {
		return err
	}
	for _, d := range dropped {
		p.config.Log.Info("leaving a device that is gone, is no longer needed, or needs the program anew", "interface", d.name)
		err = errors.Join(err, p.resets.during(w.linksOn(d.ifindex), func() error { return d.detach(p.cards) }))
	}
	p.attached = kept
	return errors.Join(err, p.pins.tidy(kept))
}

func (p *workerPool) surveyPort(w *wiring, port *port) (n need, err error) {
	attrs := port.device.Attrs()
	n.device, n.closed = p.deviceAt(attrs.Index), port.crossesVLANs
	if len(port.tenants) == 0 { // it waits for its link to return
		if n.device == nil {
			return n, nil
		}
		return n, n.device.steering.SetLinks(nil)
	}

	for _, t := range port.tenants {
		link := w.links[t.link].device.Attrs()
		if err := checkMTU(link.Name, link.MTU); err != nil {
			return n, err
		}
		n.frameLen = max(n.frameLen, link.MTU+frameOverhead)
	}
	n.portFrameLen = attrs.MTU + cardFrameOverhead

	if n.device == nil {
		n.device, err = p.openDevice(w, port)
	} else {
		err = p.refreshDevice(n.device, w, port)
	}
	if err != nil {
		return n, err
	}
	port.generic = n.device.mode == XDPGeneric
	if n.closed {
		return n, nil
	}

	queues, sending, err := countQueues(p.cards.tool, attrs)
	if err != nil {
		return n, err
	}
	duplex := max(min(queues, sending-n.device.extra), 1)
	if duplex < len(p.cpus) {
		return n, tooFewQueues(p.cards.tool, attrs.Name, duplex, len(p.cpus))
	}
	n.queues, n.duplex = queues, duplex
	return n, nil
}

func (p *workerPool) deviceAt(ifindex int) *device {
	for _, d := range p.attached {
		if d.ifindex == ifindex {
			return d
		}
	}
	return nil
}

// placeWorkers returns the CPU of each worker.
func (p *workerPool) placeWorkers(first *plan) ([]int, error) {
	if err := errors.Join(first.faults...); err != nil {
		return nil, err
	}
	c := p.config
	fewest := slices.MinFunc(first.needs, func(a, b need) int { return a.duplex - b.duplex })
	name, queues := fewest.device.name, fewest.duplex
	if len(c.CPUs) > queues {
		c.Log.Warn("more CPUs than queues: each worker needs a queue on every interface", "interface", name, "queues", queues,
			"unused", c.CPUs[queues:], "mend", tooFewQueues(p.cards.tool, name, queues, len(c.CPUs)).command)
	}
	if len(c.CPUs) > 0 {
		return c.CPUs[:min(len(c.CPUs), queues)], nil
	}

	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, fmt.Errorf("list CPUs: %w", err)
	}
	// From the top, which leaves CPU 0 and its housekeeping alone if there are enough.
	var cpus []int
	for len(cpus) < queues {
		for cpu := MaxCPU; cpu >= 0 && len(cpus) < queues; cpu-- {
			if allowed.IsSet(cpu) {
				cpus = append(cpus, cpu)
			}
		}
	}
	return cpus, nil
}
