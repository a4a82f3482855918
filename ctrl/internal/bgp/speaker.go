// Package bgp keeps an embedded GoBGP in step with a whole desired state, and says
// how its sessions are. It does not know why an address is worth announcing.
//
// It dials its peers and never listens, so without BFD it needs no port, and can share a node with another speaker.
package bgp

import (
	"context"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
)

const (
	// GoBGP has no event for a change of BFD's state, and a failed step is tried again.
	pollInterval = 500 * time.Millisecond
	// How long routers get to act on the end of a session, while the appliance still forwards.
	linger = 500 * time.Millisecond
)

// State is all that a Speaker should do.
type State struct {
	model.BGP
	Peers  []model.Peer
	Routes map[netip.Addr]Route
	Links  []Link
	// Draining asks peers to prefer any other route.
	Draining bool
	// Loading says that more routes are about to come, and Unserved that more could, given a way to their backends.
	Loading, Unserved bool
}

// A Link is an interface that takes traffic.
type Link struct {
	Addrs []netip.Prefix // the best first
	Up    bool
}

// A Route is to one address.
type Route struct {
	Communities []model.Community
	Peers       []netip.Addr // empty for all
}

// A Speaker does all its I/O on its own goroutine.
type Speaker struct {
	wanted  atomic.Pointer[State]
	status  atomic.Pointer[[]PeerStatus]
	wake    chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}

	// The rest belongs to the goroutine.
	log     *slog.Logger
	learned func(routes []model.Route, peers []netip.Addr)
	server  *server // nil while BGP is off
	failure string
}

// Start returns a Speaker that is off. Learned, which must not block, is given all
// the routes that imports allow, and the peers that they must not get in the way of.
func Start(log *slog.Logger, learned func(routes []model.Route, peers []netip.Addr)) *Speaker {
	ctx, stop := context.WithCancel(context.Background())
	s := &Speaker{wake: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{}), log: log, learned: learned}
	s.wanted.Store(new(State))
	s.status.Store(new([]PeerStatus))
	go s.run(ctx)
	return s
}

// Set replaces the state, and keeps all that it refers to. It does not block.
func (s *Speaker) Set(state State) {
	s.wanted.Store(&state)
	s.wakeUp()
}

func (s *Speaker) wakeUp() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Peers returns the status of each peer, which is at most half a second old.
func (s *Speaker) Peers() []PeerStatus { return *s.status.Load() }

// Close ends every session with a notification, so that no router retains a route, and waits for traffic to move.
func (s *Speaker) Close() {
	s.stop()
	<-s.stopped
}

func (s *Speaker) run(ctx context.Context) {
	defer close(s.stopped)
	defer s.shutDown()
	for {
		var poll <-chan time.Time
		if s.wanted.Load().ASN != 0 {
			poll = time.After(pollInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-poll:
		}

		state := s.wanted.Load()
		s.setFailure(s.follow(state))
		s.status.Store(new(s.report(state)))
	}
}

func (s *Speaker) shutDown() {
	if s.server == nil {
		return
	}
	wasUp := s.server.close()
	if wasUp {
		time.Sleep(linger)
	}
}

// setFailure keeps err for the status, and logs it unless it is the same as the last.
func (s *Speaker) setFailure(err error) {
	if err == nil {
		s.failure = ""
		return
	}
	if err.Error() != s.failure {
		s.log.Error("cannot bring BGP up to date", "error", err)
	}
	s.failure = err.Error()
}

func (s *Speaker) follow(state *State) (err error) {
	if s.server != nil && (s.server.asn != state.ASN || s.server.routerID != state.RouterID) {
		s.server.close()
		s.server = nil
		s.learned(nil, nil)
	}
	if state.ASN == 0 {
		return nil
	}
	if s.server == nil {
		s.server, err = newServer(state, s.log, s.wakeUp)
		if err != nil {
			return err
		}
	}
	if err := s.server.apply(state); err != nil {
		return err
	}
	return s.server.learn(s.learned)
}
