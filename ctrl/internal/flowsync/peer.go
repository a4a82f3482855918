package flowsync

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// The states of a peer.
const (
	Connecting = "connecting"
	Copying    = "copying"
	Lagging    = "lagging"
	Current    = "current"
)

const (
	// A peer whose last mark is older than this is lagging.
	maxLag = time.Second
	// A peer that has been silent for this long is no longer waited for.
	waitTime = 3 * time.Second
	// After this long it is taken for dead: the flows that need it end, and unknown ones are reset.
	deadTime = 10 * time.Second
	// A peer that has been back for this long has copied our table too, so closed flows need not be retained for it.
	retainTime = time.Minute
)

// PeerStatus says how well this appliance knows a peer's flows.
type PeerStatus struct {
	Address netip.AddrPort `json:"address"`
	State   string         `json:"state"`
	// AsOf is when it last had no flow that is unknown here.
	AsOf time.Time `json:"asOf,omitzero"`
	// CopyTime is how long the copy of all its flows took, when it last connected.
	CopyTime time.Duration `json:"copyTime,omitempty"`
	// Received counts flow records, and Refused those of them that were left out, by cause.
	Received  uint64            `json:"received"`
	Refused   map[string]uint64 `json:"refused"`
	LastError string            `json:"lastError,omitempty"`
	// Serving is whether it draws traffic, or would.
	Serving bool `json:"serving"`
	// DrainsDiffer is whether, when it was last heard, it had other backends drained than this appliance has.
	DrainsDiffer bool `json:"drainsDiffer,omitempty"`
}

// A peer is guarded by the Syncer's mutex.
type peer struct {
	PeerStatus
	stop   context.CancelFunc
	redial chan struct{}

	notice         *Notice
	sources        []netip.Addr // from which its flows come
	sourcesChanged bool         // and the table has yet to be told
	awaitedSince   time.Time
	refuses        bool   // its machine says that nothing listens
	failure        string // the last that was logged
}

func newPeer(addr netip.AddrPort) *peer {
	p := &peer{
		PeerStatus:   PeerStatus{Address: addr, State: Connecting, Refused: make(map[string]uint64)},
		stop:         func() {},
		redial:       make(chan struct{}, 1),
		awaitedSince: time.Now(),
	}
	p.count(0, fastpath.Refusals{}) // so that the status lists every cause
	return p
}

// status is given the drains of this appliance.
func (p *peer) status(now time.Time, drains model.Drains) PeerStatus {
	s := p.PeerStatus
	s.Refused = maps.Clone(s.Refused)
	if s.State == Current && !p.current(now) {
		s.State = Lagging
	}
	theirs := Notice{Serving: true} // what is assumed of a peer that sends none
	if p.notice != nil {
		theirs = *p.notice
	}
	s.Serving = theirs.Serving && p.current(now)
	s.DrainsDiffer = !slices.Equal(theirs.Drains.Backends(), drains.Backends())
	return s
}

// setSources also notes that a copy has begun, since the sources come first on a connection.
func (p *peer) setSources(sources []netip.Addr) {
	p.sources = sources
	p.sourcesChanged = true
	if p.State == Connecting {
		p.State = Copying
		p.refuses = false
	}
}

// expireSources forgets those of a peer that is taken for dead.
func (p *peer) expireSources(now time.Time) {
	if p.sources != nil && p.State == Connecting && now.Sub(p.AsOf) > deadTime {
		p.sources = nil
		p.sourcesChanged = true
	}
}

func (p *peer) count(flows int, r fastpath.Refusals) {
	p.Received += uint64(flows)
	p.Refused["unserved"] += uint64(r.Unserved)
	p.Refused["bad_source"] += uint64(r.BadSource)
	p.Refused["no_room"] += uint64(r.NoRoom)
	p.Refused["malformed"] += uint64(r.Malformed)
}

func (p *peer) copied(took time.Duration, log *slog.Logger) {
	if p.State != Copying {
		return
	}
	p.State = Current
	p.CopyTime = took
	p.LastError = ""
	p.failure = ""
	p.awaitedSince = time.Now()
	log.Info("flow sync: copied a peer's flows", "peer", p.Address, "took", took.Round(time.Millisecond))
}

func (p *peer) marked(at time.Time) {
	if p.State == Current {
		p.AsOf = at
	}
}

// lost logs the first failure of a series, and a wrong key even if it comes later.
func (p *peer) lost(err error, log *slog.Logger) {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err // without the ports, which differ every time
	}
	p.State = Connecting
	p.refuses = errors.Is(err, syscall.ECONNREFUSED)
	p.LastError = err.Error()
	if p.failure == "" || errors.Is(err, errWrongKey) && p.failure != p.LastError {
		log.Warn("flow sync: cannot follow a peer, so its flows would not survive it", "peer", p.Address, "reason", err)
		p.failure = p.LastError
	}
}

func (p *peer) current(now time.Time) bool { return p.State == Current && now.Sub(p.AsOf) < maxLag }

// silentFor counts from its last sign of life, or from when it began to be waited for.
func (p *peer) silentFor(now time.Time) time.Duration {
	if p.State == Copying {
		return 0
	}
	return min(now.Sub(p.awaitedSince), now.Sub(p.AsOf))
}

// synced reports whether there is nothing to gain by waiting for it.
func (p *peer) synced(now time.Time) bool {
	return p.current(now) && p.AsOf.After(p.awaitedSince) || p.refuses || p.silentFor(now) > waitTime
}

// syncedUntil returns the time up to which all of p's flows have arrived, or are given up.
func (p *peer) syncedUntil(now time.Time) time.Time {
	if given := now.Add(-deadTime); p.State == Connecting && p.AsOf.Before(given) {
		return given
	}
	if p.AsOf.IsZero() {
		return epoch
	}
	return p.AsOf.Add(-markInterval) // the quickest frame still took some time
}
