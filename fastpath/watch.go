package fastpath

import (
	"errors"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
)

// No event tells of a change to the number of queues, nor of a program that was detached.
const surveyInterval = time.Second

// watchLinks follows the interfaces until stop is closed.
func (p *workerPool) watchLinks(stop <-chan struct{}) {
	ticker := time.NewTicker(surveyInterval)
	defer ticker.Stop()
	events, unsubscribe := subscribeToLinks()
	defer func() { unsubscribe() }()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
			if events == nil {
				unsubscribe()
				events, unsubscribe = subscribeToLinks()
			}
		case event, open := <-events:
			if !open {
				events = nil
			} else if !p.concerns(event.Attrs()) {
				continue
			}
		}
		for len(events) > 0 { // the survey will see what these tell of
			<-events
		}
		p.reconcile()
	}
}

func (p *workerPool) reconcile() {
	p.resets.settle()
	next, err := p.survey()
	if errors.Is(err, netlink.ErrDumpInterrupted) {
		return
	}
	if err != nil {
		p.setProblems([]error{err})
		return
	}
	p.setProblems(p.follow(next))
}

// subscribeToLinks returns no channel if it fails. Changes are then only slower to be seen.
func subscribeToLinks() (events chan netlink.LinkUpdate, unsubscribe func()) {
	events = make(chan netlink.LinkUpdate, 256)
	done := make(chan struct{})
	if netlink.LinkSubscribe(events, done) != nil {
		events = nil
	}
	return events, func() { close(done) }
}

// concerns reports whether a device is one of Weir's, or has a part in one, or lies on one.
func (p *workerPool) concerns(attrs *netlink.LinkAttrs) bool {
	related := []int{attrs.Index, attrs.MasterIndex}
	if attrs.NetNsID < 0 { // or else its parent's index is another namespace's
		related = append(related, attrs.ParentIndex)
	}
	return slices.ContainsFunc(p.attached, func(d *device) bool { return slices.Contains(related, d.ifindex) }) ||
		slices.ContainsFunc(p.traces, func(t trace) bool { return t.name == attrs.Name || slices.Contains(related, t.ifindex) })
}
