package bgp

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/osrg/gobgp/v4/pkg/apiutil"
	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
	gobgp "github.com/osrg/gobgp/v4/pkg/server"
)

// A diary keeps what has happened to each session. GoBGP's goroutines write it.
type diary struct {
	log   *slog.Logger
	wake  func()
	heard atomic.Bool // what some peer has sent may have changed

	mu    sync.Mutex
	pages map[netip.Addr]*page
}

type page struct {
	running, password bool

	opening, up bool
	families    [2]bool // that the peer takes
	changed     time.Time
	drops       uint64
	failure     string
	failureAt   time.Time
	shaken      time.Time // until then, a second failure follows from the first
}

func newDiary(log *slog.Logger, wake func()) *diary {
	return &diary{log: log, wake: wake, pages: make(map[netip.Addr]*page)}
}

func (d *diary) open(peer netip.Addr, password bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pages[peer] == nil {
		d.pages[peer] = &page{changed: time.Now()}
	}
	d.pages[peer].running, d.pages[peer].password = true, password
}

// end is called before we end a session ourselves, and says whether another follows.
func (d *diary) end(peer netip.Addr, again bool) {
	d.write(peer, func(p *page) {
		if p.up {
			d.log.Info("ending a BGP session, since its settings or our address have changed", "peer", peer)
			p.drops, p.changed = p.drops+1, time.Now()
		}
		if *p = (page{drops: p.drops, changed: p.changed}); !again {
			delete(d.pages, peer)
		}
	})
}

// close reports whether any session was up.
func (d *diary) close() (up bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.pages {
		up = up || p.up
	}
	clear(d.pages)
	return up
}

func (d *diary) write(peer netip.Addr, f func(*page)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.pages[peer]; p != nil && p.running {
		f(p)
		d.wake()
	}
}

func (d *diary) read(peer netip.Addr) page {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.pages[peer]; p != nil {
		return *p
	}
	return page{}
}

const aftermath = 500 * time.Millisecond

func (d *diary) fail(peer netip.Addr, p *page, why string) {
	if why == "" || time.Now().Before(p.shaken) {
		return
	}
	if why != p.failure || p.up {
		d.log.Warn("BGP session failed", "peer", peer, "reason", why)
	}
	p.failure, p.failureAt, p.shaken = why, time.Now(), time.Now().Add(aftermath)
}

func (d *diary) watch(ctx context.Context, s *gobgp.BgpServer) error {
	hear := func() {
		if !d.heard.Swap(true) {
			d.wake()
		}
	}
	return s.WatchEvent(ctx, gobgp.WatchEventMessageCallbacks{
		OnPathUpdate: func([]*apiutil.Path, time.Time) { hear() },
		OnPathEor:    func(*apiutil.Path, time.Time) { hear() },
		OnPeerUpdate: func(e *apiutil.WatchEventMessage_PeerEvent, _ time.Time) { d.note(e.Peer.State); hear() },
	}, gobgp.WatchPeer(), gobgp.WatchUpdate(false, "", ""), gobgp.WatchAdjInWithdraw(), gobgp.WatchEor(false))
}

func (d *diary) note(state apiutil.PeerState) {
	d.write(state.NeighborAddress, func(p *page) {
		up, opened := state.SessionState == wire.BGP_FSM_ESTABLISHED, p.opening
		switch p.opening = state.SessionState == wire.BGP_FSM_OPENCONFIRM; {
		case opened && !up:
			d.fail(state.NeighborAddress, p, refusedOpen)
			return
		case up == p.up:
			return
		case up:
			d.log.Info("BGP session established", "peer", state.NeighborAddress)
			p.families, p.shaken = offered(state.RemoteCap), time.Time{}
		default:
			d.fail(state.NeighborAddress, p, whyDown(state))
			p.drops++
		}
		p.up, p.changed = up, time.Now()
	})
}

// offered takes a peer that names no family to mean IPv4 (RFC 4760).
func offered(capabilities []wire.ParameterCapabilityInterface) (families [2]bool) {
	named := false
	for _, capability := range capabilities {
		if c, ok := capability.(*wire.CapMultiProtocol); ok {
			named, families[0], families[1] = true, families[0] || c.CapValue == wire.RF_IPv4_UC, families[1] || c.CapValue == wire.RF_IPv6_UC
		}
	}
	families[0] = families[0] || !named
	return families
}
