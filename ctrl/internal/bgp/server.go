package bgp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/osrg/gobgp/v4/api"
	gobgp "github.com/osrg/gobgp/v4/pkg/server"
)

// The longest that a session with graceful restart waits for routes that are still loading.
const maxLoadTime = 15 * time.Second

// A server is one instance of GoBGP, under one AS number and router id.
type server struct {
	*gobgp.BgpServer
	ctx      context.Context
	cancel   context.CancelFunc
	events   *sessionLog
	asn      uint32
	routerID netip.Addr // as configured, and so unset if one was chosen

	applied    *State // nil while GoBGP lags behind it
	neighbours []neighbour
	sessions   map[netip.Addr]*session
	tags       uint32
	adverts    map[netip.Prefix]advert
	imports    imports
}

// A session is a neighbour that has no Refusal.
type session struct {
	neighbour
	tag        uint32     // marks the routes that are limited to it
	created    time.Time  // zero once it has been started
	from       netip.Addr // local, as it was at the start
	started    bool
	exported   export
	advertised [2]int
	imported   int
}

func newServer(state *State, log *slog.Logger, wake func()) (*server, error) {
	id, err := state.routerID()
	if err != nil {
		return nil, err
	}
	s := &server{
		events:   newSessionLog(log, wake),
		asn:      state.ASN,
		routerID: state.RouterID,
		sessions: make(map[netip.Addr]*session),
		adverts:  make(map[netip.Prefix]advert),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	logger := slog.New(logHandler{sessionLog: s.events})
	s.BgpServer = gobgp.NewBgpServer(gobgp.LoggerOption(logger, new(slog.LevelVar)))
	go s.Serve()
	global := &api.Global{Asn: state.ASN, RouterId: id.String(), ListenPort: -1}
	err = s.StartBgp(s.ctx, &api.StartBgpRequest{Global: global})
	if err == nil {
		err = errors.Join(s.assignPolicies(), s.events.watch(s.ctx, s.BgpServer))
	}
	if err != nil {
		s.close()
		return nil, err
	}
	log.Info("speaking BGP", "asn", state.ASN, "routerId", id)
	return s, nil
}

// close reports whether any session was up.
func (s *server) close() bool {
	up := s.events.close()
	// One at a time: stopping them all at once can deadlock with a BFD session that is failing just then.
	for addr, sess := range s.sessions {
		if sess.started {
			_ = s.DeletePeer(s.ctx, &api.DeletePeerRequest{Address: addr.String()}) // or else Stop does it
		}
	}
	s.Stop()
	s.cancel()
	return up
}

// apply updates GoBGP in such an order that no peer is ever sent a route that is not for it, and a new peer is sent
// all routes before the end-of-RIB.
func (s *server) apply(state *State) error {
	if state != s.applied {
		s.applied = nil
		s.neighbours = state.neighbours()
		if err := s.updateSessions(state); err != nil {
			return err
		}
		if err := s.setExports(); err != nil {
			return err
		}
		if err := s.setAdverts(state.adverts(s.peers())); err != nil {
			return err
		}
		s.applied = state
	}

	var errs []error
	for _, sess := range s.sessions {
		if !sess.started && !s.waits(sess, state) {
			errs = append(errs, s.start(sess))
		}
	}
	return errors.Join(errs...)
}

func (s *server) start(sess *session) error {
	sess.created = time.Time{}
	sess.from = sess.local
	s.events.open(sess.Addr, sess.Password != "")
	if err := s.AddPeer(s.ctx, &api.AddPeerRequest{Peer: peerOf(sess.Session)}); err != nil {
		return fmt.Errorf("start peer %s: %w", sess.Addr, err)
	}
	sess.started = true
	return nil
}

// waits reports whether a session with graceful restart must not start yet, because routes are still loading.
// A router drops the routes that it has retained as soon as it gets our end-of-RIB.
func (s *server) waits(sess *session, state *State) bool {
	loading := state.Loading
	for _, other := range s.sessions {
		if len(sess.Import) == 0 && len(other.Import) > 0 { // backends may lie behind the routes that it will send
			loading = loading || state.Unserved || !s.events.read(other.Addr).up
		}
	}
	return loading && time.Since(sess.created) < min(maxLoadTime, sess.RestartTime/2)
}

func (s *server) peers() []netip.Addr {
	return slices.SortedFunc(maps.Keys(s.sessions), netip.Addr.Compare)
}

// updateSessions ends the sessions that have gone or changed, and prepares the new ones.
func (s *server) updateSessions(state *State) error {
	wanted := make(map[netip.Addr]neighbour)
	for _, n := range s.neighbours {
		if n.Refusal == "" {
			wanted[n.Addr] = n
		}
	}
	for addr, sess := range s.sessions {
		next, stays := wanted[addr]
		// GoBGP would go on using an address that is gone: until the hold time ends, and for BFD for ever.
		sourceGone := sess.from.IsValid() && !sess.Source.IsValid() && !state.has(sess.from)
		if sess.started && (next.Session != sess.Session || sourceGone) {
			s.events.end(addr, stays)
			if err := s.DeletePeer(s.ctx, &api.DeletePeerRequest{Address: addr.String()}); err != nil {
				return fmt.Errorf("stop peer %s: %w", addr, err)
			}
			sess.started = false
			s.imports.stale = true
		}
		if !stays {
			delete(s.sessions, addr)
		}
	}
	for addr, next := range wanted {
		sess := s.sessions[addr]
		if sess == nil {
			s.tags++
			sess = &session{tag: s.tags, created: time.Now()}
			s.sessions[addr] = sess
			s.imports.stale = true
		}
		if !slices.Equal(sess.Import, next.Import) {
			s.imports.stale = true
		}
		sess.neighbour = next
	}
	return nil
}
