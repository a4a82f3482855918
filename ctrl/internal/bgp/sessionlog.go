package bgp

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/osrg/gobgp/v4/pkg/apiutil"
	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
	gobgp "github.com/osrg/gobgp/v4/pkg/server"
)

// A sessionLog keeps what has happened to each session. GoBGP's goroutines write it.
type sessionLog struct {
	log      *slog.Logger
	wake     func()
	received atomic.Bool // the routes from some peer may have changed

	mu      sync.Mutex
	entries map[netip.Addr]*history
}

// A history is what has happened to the sessions with one peer.
type history struct {
	running  bool // GoBGP has the peer
	password bool

	openConfirm, up bool    // the session's state
	families        [2]bool // that the peer takes
	changed         time.Time
	drops           uint64

	failure    string
	failureAt  time.Time
	quietUntil time.Time // until then, a second failure follows from the first
}

func newSessionLog(log *slog.Logger, wake func()) *sessionLog {
	return &sessionLog{log: log, wake: wake, entries: make(map[netip.Addr]*history)}
}

func (l *sessionLog) open(peer netip.Addr, password bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.entries[peer]
	if h == nil {
		h = &history{changed: time.Now()}
		l.entries[peer] = h
	}
	h.running = true
	h.password = password
}

// end is called before we end a session ourselves. Again says whether another follows.
func (l *sessionLog) end(peer netip.Addr, again bool) {
	l.write(peer, func(h *history) {
		if h.up {
			l.log.Info("ending a BGP session, since its settings or our address have changed", "peer", peer)
			h.drops++
			h.changed = time.Now()
		}
		*h = history{drops: h.drops, changed: h.changed}
		if !again {
			delete(l.entries, peer)
		}
	})
}

// close reports whether any session was up.
func (l *sessionLog) close() (up bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range l.entries {
		up = up || h.up
	}
	clear(l.entries)
	return up
}

func (l *sessionLog) write(peer netip.Addr, f func(*history)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h := l.entries[peer]; h != nil && h.running {
		f(h)
		l.wake()
	}
}

func (l *sessionLog) read(peer netip.Addr) history {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h := l.entries[peer]; h != nil {
		return *h
	}
	return history{}
}

const quietTime = 500 * time.Millisecond

func (l *sessionLog) fail(peer netip.Addr, h *history, why string) {
	now := time.Now()
	if why == "" || now.Before(h.quietUntil) {
		return
	}
	if why != h.failure || h.up {
		l.log.Warn("BGP session failed", "peer", peer, "reason", why)
	}
	h.failure = why
	h.failureAt = now
	h.quietUntil = now.Add(quietTime)
}

func (l *sessionLog) watch(ctx context.Context, s *gobgp.BgpServer) error {
	return s.WatchEvent(ctx, gobgp.WatchEventMessageCallbacks{
		OnPathUpdate: func([]*apiutil.Path, time.Time) { l.noteRoutes() },
		OnPathEor:    func(*apiutil.Path, time.Time) { l.noteRoutes() },
		OnPeerUpdate: func(e *apiutil.WatchEventMessage_PeerEvent, _ time.Time) {
			l.noteState(e.Peer.State)
			l.noteRoutes()
		},
	}, gobgp.WatchPeer(), gobgp.WatchUpdate(false, "", ""), gobgp.WatchAdjInWithdraw(), gobgp.WatchEor(false))
}

func (l *sessionLog) noteRoutes() {
	known := l.received.Swap(true)
	if !known {
		l.wake()
	}
}

func (l *sessionLog) noteState(state apiutil.PeerState) {
	peer := state.NeighborAddress
	up := state.SessionState == wire.BGP_FSM_ESTABLISHED
	l.write(peer, func(h *history) {
		wasOpenConfirm := h.openConfirm
		h.openConfirm = state.SessionState == wire.BGP_FSM_OPENCONFIRM
		switch {
		case wasOpenConfirm && !up:
			l.fail(peer, h, refusedOpen)
			return
		case up == h.up:
			return
		case up:
			l.log.Info("BGP session established", "peer", peer)
			h.families = offered(state.RemoteCap)
			h.quietUntil = time.Time{}
		default:
			l.fail(peer, h, whyDown(state))
			h.drops++
		}
		h.up = up
		h.changed = time.Now()
	})
}

// offered takes a peer that names no family to mean IPv4 (RFC 4760).
func offered(capabilities []wire.ParameterCapabilityInterface) [2]bool {
	var named []wire.Family
	for _, capability := range capabilities {
		if c, ok := capability.(*wire.CapMultiProtocol); ok {
			named = append(named, c.CapValue)
		}
	}
	return [2]bool{
		ipv4: len(named) == 0 || slices.Contains(named, wire.RF_IPv4_UC),
		ipv6: slices.Contains(named, wire.RF_IPv6_UC),
	}
}
