// Package reserve takes ephemeral ports from the kernel, by holding a socket on each, so that source NAT can
// use them on the machine's own addresses. It changes no setting, and knows nothing of VIPs.
package reserve

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/ctrl/model"
)

// Ports that could not be taken, or given back, are tried again after a pause that grows.
const (
	firstPause   = time.Second
	longestPause = 30 * time.Second
)

// Ports has a sorted list for each protocol. The lists are never changed.
type Ports map[model.Protocol][]uint16

func (p Ports) equalFor(other Ports, protocol model.Protocol) bool {
	a, inFirst := p[protocol]
	b, inSecond := other[protocol]
	return inFirst == inSecond && slices.Equal(a, b)
}

// InUse reports whether an open flow still comes from a port that is held. It may be slow.
type InUse func(protocol model.Protocol, held func(port uint16) bool) bool

// A Reserver makes its system calls on a goroutine of its own.
type Reserver struct {
	inUse   InUse
	log     *slog.Logger
	wake    chan struct{}
	changed chan struct{}
	stop    chan struct{}
	stopped chan struct{}

	mu     sync.Mutex
	wanted Ports
	held   Ports // of those wanted

	// The rest belongs to the goroutine.
	sockets map[model.Protocol]map[uint16]int
	failing bool
}

// Start returns a Reserver that holds nothing.
func Start(inUse InUse, log *slog.Logger) *Reserver {
	r := &Reserver{
		inUse:   inUse,
		log:     log,
		wake:    make(chan struct{}, 1),
		changed: make(chan struct{}, 1),
		stop:    make(chan struct{}),
		stopped: make(chan struct{}),
		held:    make(Ports),
		sockets: map[model.Protocol]map[uint16]int{model.TCP: {}, model.UDP: {}},
	}
	go r.run()
	return r
}

// Set says which ports to hold. Those of a protocol that it leaves out are given back once no flow uses them.
func (r *Reserver) Set(wanted Ports) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for protocol, held := range r.held {
		if wanted.equalFor(r.wanted, protocol) {
			continue
		}
		r.held[protocol] = Intersect(held, wanted[protocol])
		if len(r.held[protocol]) == 0 {
			delete(r.held, protocol)
		}
	}
	r.wanted = wanted
	notify(r.wake)
}

// Held returns those of the wanted ports that the kernel will not pick. It lacks a protocol until its
// ports have been tried.
func (r *Reserver) Held() Ports {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.held)
}

// Changed tells when Held may return something new.
func (r *Reserver) Changed() <-chan struct{} { return r.changed }

// Close gives all ports back.
func (r *Reserver) Close() {
	close(r.stop)
	<-r.stopped
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (r *Reserver) run() {
	defer close(r.stopped)
	var retry <-chan time.Time
	pause := firstPause
	for {
		select {
		case <-r.stop:
			for protocol := range r.sockets {
				r.release(protocol, nil)
			}
			return
		case <-r.wake:
			pause = firstPause
		case <-retry:
			pause = min(2*pause, longestPause)
		}
		retry = nil
		done := r.reconcile()
		if !done {
			retry = time.After(pause)
		}
	}
}

// reconcile reports whether just the wanted ports are held.
func (r *Reserver) reconcile() bool {
	r.mu.Lock()
	wanted := r.wanted
	r.mu.Unlock()

	held := make(Ports)
	for protocol, ports := range wanted {
		r.release(protocol, ports)
		held[protocol] = r.take(protocol, ports)
	}
	r.publish(wanted, held)

	done := true
	for protocol, sockets := range r.sockets {
		isHeld := func(port uint16) bool {
			_, ok := sockets[port]
			return ok
		}
		if wanted[protocol] == nil && len(sockets) > 0 && !r.inUse(protocol, isHeld) {
			r.release(protocol, nil)
		}
		done = done && len(sockets) == len(wanted[protocol])
	}
	return done
}

// publish leaves out what was taken for a request that has changed since.
func (r *Reserver) publish(wanted, held Ports) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for protocol, ports := range held {
		if wanted.equalFor(r.wanted, protocol) {
			r.held[protocol] = ports
		}
	}
	notify(r.changed)
}

// take returns those of ports that it holds afterwards.
func (r *Reserver) take(protocol model.Protocol, ports []uint16) (held []uint16) {
	var failure error
	for _, port := range ports {
		if _, ok := r.sockets[protocol][port]; ok {
			held = append(held, port)
			continue
		}
		fd, err := hold(protocol, port)
		if err == nil {
			r.sockets[protocol][port] = fd
			held = append(held, port)
		} else if !errors.Is(err, unix.EADDRINUSE) {
			failure = err
		}
	}
	if failure != nil && !r.failing {
		r.log.Warn("cannot reserve every port for source NAT",
			"protocol", protocol, "reserved", len(held), "error", failure)
	}
	r.failing = failure != nil
	return held
}

func (r *Reserver) release(protocol model.Protocol, keep []uint16) {
	for port, fd := range r.sockets[protocol] {
		if !has(keep, port) {
			_ = unix.Close(fd) // nothing was written
			delete(r.sockets[protocol], port)
		}
	}
}
