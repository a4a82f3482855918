// Package vrrp elects one master for each group of addresses, with version 2 or 3 of
// the protocol. It does not know what a master does with them.
//
// Like keepalived by default, it uses the interface's own MAC address and no virtual one.
package vrrp

import (
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A socket that could not be opened is tried again this often.
	retryInterval = time.Second
	// A flood of packets must not hold up our own adverts.
	readsAtOnce = 1024
)

// A Router does all its I/O on its own goroutine.
type Router struct {
	wake    int // an eventfd
	changed chan struct{}
	stopped chan struct{}
	log     *slog.Logger

	mu      sync.Mutex // is never held across a wait
	wanted  map[Key]Spec
	fresh   bool
	closing bool
	groups  map[Key]*group
	sockets map[channel]socket
}

// Start returns a Router without groups.
func Start(log *slog.Logger) (*Router, error) {
	wake, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("start VRRP: %w", err)
	}
	r := &Router{wake: wake, changed: make(chan struct{}, 1), stopped: make(chan struct{}), log: log, groups: make(map[Key]*group), sockets: make(map[channel]socket)}
	go r.run()
	return r, nil
}

// Set replaces the groups, and keeps all that it is given.
func (r *Router) Set(groups map[Key]Spec) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted, r.fresh = groups, true
	_, _ = unix.Write(r.wake, []byte{1, 7: 0}) // fails only if it is awake already
}

// Changed has a value when a State, Master, Epoch or Stalls is new.
func (r *Router) Changed() <-chan struct{} { return r.changed }

// Status returns that of each group.
func (r *Router) Status() map[Key]Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := make(map[Key]Status, len(r.groups))
	for key, g := range r.groups {
		s := g.status
		s.Warnings = slices.Sorted(maps.Keys(g.warnings))
		all[key] = s
	}
	return all
}

// Close resigns from all groups.
func (r *Router) Close() {
	r.mu.Lock()
	r.closing = true
	r.mu.Unlock()
	r.Set(nil)
	<-r.stopped
	_ = unix.Close(r.wake)
}

func (r *Router) run() {
	defer close(r.stopped)
	buffer := make([]byte, 1<<13)
	for {
		fds, until, closing := r.step(buffer)
		if closing {
			return
		}
		// The kernel adds a thousandth to the wait, so a long one ends early, and the rest follows.
		wait := max(time.Until(until), 0)
		_, _ = unix.Ppoll(fds, new(unix.NsecToTimespec(int64(wait-wait/500))), nil) // a signal does no more than that
	}
}

// step reads before it minds the timers, so that a backup which has been stalled does not take its master for dead.
func (r *Router) step(buffer []byte) (fds []unix.PollFd, until time.Time, closing bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, _ = unix.Read(r.wake, buffer[:8])
	now := time.Now()
	news, whole := r.fresh, r.openSockets(now)
	if r.fresh {
		r.configure(now)
	}
	fds, until = []unix.PollFd{{Fd: int32(r.wake), Events: unix.POLLIN}}, now.Add(time.Hour)
	if !whole {
		until = now.Add(retryInterval)
	}
	for _, s := range r.sockets {
		r.read(s, buffer)
		fds = append(fds, unix.PollFd{Fd: int32(s.fd), Events: unix.POLLIN})
	}
	for _, g := range r.groups {
		r.send(g, g.machine.tick(now), now)
		if news = g.review(now) || news; g.machine.deadline.Before(until) {
			until = g.machine.deadline
		}
	}
	if news {
		select {
		case r.changed <- struct{}{}:
		default:
		}
	}
	return fds, until, r.closing && len(r.groups) == 0
}

// openSockets reports whether all that are wanted are open.
func (r *Router) openSockets(now time.Time) bool {
	whole := true
	for key, spec := range r.wanted {
		g := r.groups[key]
		if g == nil {
			g = &group{Key: key, log: r.log.With("id", key.ID, "interface", spec.Interface), warnings: make(map[string]time.Time)}
			r.groups[key] = g
		}
		for _, v := range spec.Families {
			c := channel{key.Ifindex, v.Source.Is6()}
			if _, open := r.sockets[c]; open {
				continue
			}
			if s, err := openSocket(c); err != nil {
				g.warn(now, err.Error())
				whole = false
			} else {
				r.sockets[c] = s
			}
			r.fresh = true
		}
	}
	return whole
}

func (r *Router) configure(now time.Time) {
	r.fresh = false
	needed := make(map[channel]bool)
	for key, g := range r.groups {
		spec, stays := r.wanted[key]
		for _, v := range spec.Families {
			c := channel{key.Ifindex, v.Source.Is6()}
			_, hears := r.sockets[c]
			needed[c], spec.Eligible = true, spec.Eligible && hears
		}
		if stays {
			g.spec = spec
		} else {
			delete(r.groups, key)
		}
		r.send(g, g.machine.configure(spec.Params, now), now)
	}
	for c, s := range r.sockets {
		if !needed[c] {
			s.close()
			delete(r.sockets, c)
		}
	}
}

func (r *Router) read(s socket, buffer []byte) {
	for range readsAtOnce {
		payload, e, ok := s.receive(buffer)
		if !ok {
			return
		}
		a, err := parse(payload, e)
		for _, twin := range []bool{false, true} {
			if g, now := r.groups[Key{a.id, s.ifindex, twin}], time.Now(); g != nil {
				r.send(g, g.hear(a, err, e.from, now), now)
			}
		}
	}
}

func (r *Router) send(g *group, what reply, now time.Time) {
	if what == nothing {
		return
	}
	for _, v := range g.spec.Families {
		s, open := r.sockets[channel{g.Ifindex, v.Source.Is6()}]
		a, targets := g.advert(v, g.machine.Priority), []netip.Addr{allRouters4}
		if what == resign {
			a.priority = 0
		}
		if v.Unicast {
			targets = v.Peers
		} else if v.Source.Is6() {
			targets[0] = allRouters6
		}
		for _, to := range targets {
			if e := (envelope{from: v.Source, to: to}); open {
				if err := s.send(a.marshal(e), e); err != nil && what != resign {
					g.warn(now, fmt.Sprintf("cannot send an advert to %s: %v", to, err))
				}
			}
		}
	}
}
