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

	"github.com/weir-lb/weir/ctrl/model"
)

// The longest that a session with graceful restart waits for routes that are still loading.
const longestLoad = 15 * time.Second

// A server is one life of GoBGP, under one AS number and router id.
type server struct {
	*gobgp.BgpServer
	ctx     context.Context
	cancel  context.CancelFunc
	diary   *diary
	asn     uint32
	givenID netip.Addr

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
		diary: newDiary(log, wake), asn: state.ASN, givenID: state.RouterID,
		sessions: make(map[netip.Addr]*session), adverts: make(map[netip.Prefix]advert),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.BgpServer = gobgp.NewBgpServer(gobgp.LoggerOption(slog.New(listener{diary: s.diary}), new(slog.LevelVar)))
	go s.Serve()
	err = s.StartBgp(s.ctx, &api.StartBgpRequest{Global: &api.Global{Asn: state.ASN, RouterId: id.String(), ListenPort: -1}})
	if err == nil {
		err = errors.Join(s.assignPolicies(), s.diary.watch(s.ctx, s.BgpServer))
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
	up := s.diary.close()
	// One at a time: stopping them all at once can deadlock with a BFD session that is failing just then.
	for addr, one := range s.sessions {
		if one.started {
			_ = s.DeletePeer(s.ctx, &api.DeletePeerRequest{Address: addr.String()}) // or else Stop does it
		}
	}
	s.Stop()
	s.cancel()
	return up
}

// apply goes in an order in which no peer ever hears what it should not, and a new one hears all before the end-of-RIB.
func (s *server) apply(state *State) error {
	if state != s.applied {
		s.applied, s.neighbours = nil, state.neighbours()
		if err := s.keepSessions(state); err != nil {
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
	for _, one := range s.sessions {
		if !one.started && !s.waits(one, state) {
			one.created, one.from = time.Time{}, one.local
			s.diary.open(one.Addr, one.Password != "")
			err := s.AddPeer(s.ctx, &api.AddPeerRequest{Peer: peerOf(one.Session)})
			if one.started = err == nil; err != nil {
				errs = append(errs, fmt.Errorf("start peer %s: %w", one.Addr, err))
			}
		}
	}
	return errors.Join(errs...)
}

// waits holds back a session with graceful restart, since a router drops what it has retained as soon as we say that we have sent all.
func (s *server) waits(one *session, state *State) bool {
	loading := state.Loading
	for _, other := range s.sessions {
		if len(one.Import) == 0 && len(other.Import) > 0 { // backends may lie behind what that one is about to send
			loading = loading || state.Unserved || !s.diary.read(other.Addr).up
		}
	}
	return loading && time.Since(one.created) < min(longestLoad, one.RestartTime/2)
}

func (s *server) peers() []netip.Addr {
	return slices.SortedFunc(maps.Keys(s.sessions), netip.Addr.Compare)
}

// keepSessions ends those that have gone or changed, and prepares the new ones.
func (s *server) keepSessions(state *State) error {
	wanted := make(map[netip.Addr]neighbour)
	for _, n := range s.neighbours {
		if n.Refusal == "" {
			wanted[n.Addr] = n
		}
	}
	for addr, one := range s.sessions {
		next, stays := wanted[addr]
		// GoBGP would go on using an address that is gone: until the hold time ends, and for BFD for ever.
		if one.started && (next.Session != one.Session || one.from.IsValid() && !one.Source.IsValid() && !state.has(one.from)) {
			s.diary.end(addr, stays)
			if err := s.DeletePeer(s.ctx, &api.DeletePeerRequest{Address: addr.String()}); err != nil {
				return fmt.Errorf("stop peer %s: %w", addr, err)
			}
			one.started, s.imports.stale = false, true
		}
		if !stays {
			delete(s.sessions, addr)
		}
	}
	for addr, next := range wanted {
		one := s.sessions[addr]
		if one == nil {
			s.tags++
			one = &session{tag: s.tags, created: time.Now()}
			s.sessions[addr], s.imports.stale = one, true
		}
		one.neighbour, s.imports.stale = next, s.imports.stale || !slices.Equal(one.Import, next.Import)
	}
	return nil
}

var families = [2]*api.Family{{Afi: api.Family_AFI_IP, Safi: api.Family_SAFI_UNICAST}, {Afi: api.Family_AFI_IP6, Safi: api.Family_SAFI_UNICAST}}

// Network control, as routers mark their own sessions.
const trafficClass = 0xc0

// peerOf offers both families, so that the first IPv6 VIP resets nothing.
func peerOf(s model.Session) *api.Peer {
	p := &api.Peer{
		Conf:         &api.PeerConf{NeighborAddress: s.Addr.String(), PeerAsn: s.ASN, LocalAsn: s.LocalASN, AuthPassword: string(s.Password)},
		EbgpMultihop: &api.EbgpMultihop{Enabled: s.Multihop != 0, MultihopTtl: uint32(s.Multihop)},
		Transport:    &api.Transport{IpTos: trafficClass},
		Timers: &api.Timers{Config: &api.TimersConfig{
			HoldTime: uint64(s.HoldTime.Seconds()), KeepaliveInterval: uint64(s.Keepalive().Seconds()), ConnectRetry: 2, IdleHoldTimeAfterReset: 1,
		}},
		Bfd: &api.BfdPeerConfig{
			Enabled: s.BFD != model.BFD{}, DetectionMultiplier: uint32(s.BFD.Multiplier),
			DesiredMinimumTxInterval: uint32(s.BFD.TransmitInterval.Microseconds()), RequiredMinimumReceive: uint32(s.BFD.ReceiveInterval.Microseconds()),
		},
	}
	if s.Source.IsValid() {
		p.Transport.LocalAddress = s.Source.String()
	}
	// Only as a restarting speaker does GoBGP say that it can forward, without which a router drops what it has
	// retained. It then waits for every peer's end-of-RIB, which our routes do not depend on: so not for long.
	if s.RestartTime != 0 {
		p.GracefulRestart = &api.GracefulRestart{Enabled: true, RestartTime: uint32(s.RestartTime.Seconds()), LocalRestarting: true, DeferralTime: 1}
	}
	for _, f := range families {
		p.AfiSafis = append(p.AfiSafis, &api.AfiSafi{
			Config:            &api.AfiSafiConfig{Family: f, Enabled: true},
			MpGracefulRestart: &api.MpGracefulRestart{Config: &api.MpGracefulRestartConfig{Enabled: s.RestartTime != 0}},
		})
	}
	return p
}
