package flowsync

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"syscall"
	"time"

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
	maxLag = time.Second
	// A peer that has been silent for this long is no longer waited for,
	waitTime = 3 * time.Second
	// and after this long it is taken for dead: the flows that need it end, and unknown ones are reset.
	mourningTime = 10 * time.Second
	// One that has been back for this long has had its own copy too.
	tellingTime = time.Minute
)

// PeerStatus says how well this appliance knows a peer's flows.
type PeerStatus struct {
	Address netip.AddrPort `json:"address"`
	State   string         `json:"state"`
	// AsOf is when it last had no flow that is unknown here.
	AsOf time.Time `json:"asOf,omitzero"`
	// CopyTime is how long the copy of all its flows took, when it last connected.
	CopyTime time.Duration `json:"copyTime,omitempty"`
	// Received counts news of flows, and Refused those of them that were left out, by cause.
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

	notice   *Notice
	sources  []netip.Addr
	relend   bool      // they have changed
	expected time.Time // since when it has been waited for
	refuses  bool      // its machine says that nothing listens
	failure  string    // the last that was logged
}

func newPeer(addr netip.AddrPort) *peer {
	p := &peer{PeerStatus: PeerStatus{Address: addr, State: Connecting, Refused: make(map[string]uint64)}, stop: func() {}, redial: make(chan struct{}, 1), expected: time.Now()}
	p.count(0, fastpath.Refusals{})
	return p
}

func (p *peer) lend(sources []netip.Addr) {
	if p.sources, p.relend = sources, true; p.State == Connecting {
		p.State, p.refuses = Copying, false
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
	if p.State == Copying {
		p.State, p.CopyTime, p.LastError, p.failure = Current, took, "", ""
		p.expected = time.Now()
		log.Info("flow sync: copied a peer's flows", "peer", p.Address, "took", took.Round(time.Millisecond))
	}
}

func (p *peer) marked(at time.Time) {
	if p.State == Current {
		p.AsOf = at
	}
}

func (p *peer) lost(err error, log *slog.Logger) {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err // without the ports, which differ every time
	}
	if p.State, p.refuses, p.LastError = Connecting, errors.Is(err, syscall.ECONNREFUSED), err.Error(); p.failure == "" || errors.Is(err, errStranger) && p.failure != p.LastError {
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
	return min(now.Sub(p.expected), now.Sub(p.AsOf))
}

// settled reports whether there is nothing to gain by waiting for it.
func (p *peer) settled(now time.Time) bool {
	return p.current(now) && p.AsOf.After(p.expected) || p.refuses || p.silentFor(now) > waitTime
}

// horizon returns the time up to which it can have no flow that is yet to arrive.
func (p *peer) horizon(now time.Time) time.Time {
	if given := now.Add(-mourningTime); p.State == Connecting && p.AsOf.Before(given) {
		return given
	}
	if p.AsOf.IsZero() {
		return epoch
	}
	return p.AsOf.Add(-markInterval) // the quickest frame still took some time
}
