// Package flowsync keeps a copy of each peer's flows in the local table, and serves
// that table to them. It does not know which appliance is to carry them.
//
// Each appliance dials each peer, and that connection brings the peer's flows:
// all of them at first, including those that it has from others, and then the changes that its own packets make.
package flowsync

import (
	"cmp"
	"context"
	"crypto/tls"
	"iter"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// A Table is a fastpath.Mirror.
type Table interface {
	Watch(on bool)
	Changes() iter.Seq[fastpath.Flow]
	Flows() iter.Seq[fastpath.Flow]
	Handshakes() iter.Seq[fastpath.Flow]
	Affinities(within time.Duration) iter.Seq[fastpath.Affinity]
	Sources() []netip.Addr
	Generation() (updates, revivals uint64)

	Insert([]fastpath.Flow) fastpath.Refusals
	Remember([]fastpath.Affinity) (unserved int)
	Borrow([]netip.Addr)
	SetHorizon(time.Time)
	Owe()
	Forgive()
}

// Status is the state of flow sync.
type Status struct {
	Port uint16 `json:"port"`
	// Error says why peers cannot get this appliance's flows.
	Error string `json:"error,omitempty"`
	// Subscribers counts those who do, and TurnedAway the connections that could not show the key.
	Subscribers int          `json:"subscribers"`
	TurnedAway  uint64       `json:"turnedAway"`
	Peers       []PeerStatus `json:"peers"`
}

// A Syncer does all its I/O on goroutines of its own.
type Syncer struct {
	table      Table
	feed       feed
	log        *slog.Logger
	changed    chan struct{}
	turnedAway atomic.Uint64

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	config   model.FlowSync
	trust    *tls.Config // nil without a key
	unlisten context.CancelFunc
	failure  string
	peers    map[netip.AddrPort]*peer
	settled  bool
	notice   Notice
	heard    model.Drains // and not yet taken
}

// Start returns a Syncer that is off.
func Start(table Table, log *slog.Logger) *Syncer {
	s := &Syncer{table: table, log: log, changed: make(chan struct{}, 1), unlisten: func() {}, peers: make(map[netip.AddrPort]*peer), settled: true}
	s.feed = feed{table: table, wake: make(chan struct{}, 1), subscribers: make(map[chan frame]context.CancelCauseFunc)}
	s.ctx, s.stop = context.WithCancel(context.Background())
	table.SetHorizon(epoch) // until Set, there may be peers
	s.running.Go(func() { s.feed.run(s.ctx) })
	return s
}

// Set replaces the settings, whose peers must not include this machine. It does not block.
func (s *Syncer) Set(c model.FlowSync) {
	s.update(func() {
		rekeyed := c.Key != s.config.Key
		if rekeyed || c.Port != s.config.Port {
			s.relisten(c)
		}
		s.config = c
		for addr, p := range s.peers {
			if !slices.Contains(c.Peers, addr) {
				p.stop()
				delete(s.peers, addr)
				s.lend()
			}
		}
		for _, addr := range c.Peers {
			p := s.peers[addr]
			if p == nil {
				p = newPeer(addr)
				s.peers[addr] = p
			} else if !rekeyed {
				continue
			}
			if p.stop(); s.trust != nil {
				ctx, stop := context.WithCancel(s.ctx)
				trust := s.trust
				s.running.Go(func() { s.follow(ctx, p, trust) })
				p.stop = stop
			}
			p.State, p.expected = Connecting, time.Now()
		}
	})
}

func (s *Syncer) relisten(c model.FlowSync) {
	s.unlisten()
	if s.trust, s.failure = nil, ""; c.Key == "" {
		return
	}
	trust, err := trust(c.Key)
	if err != nil {
		s.failure = err.Error()
		return
	}
	ctx, stop := context.WithCancel(s.ctx)
	s.trust, s.unlisten = trust, stop
	s.running.Go(func() { s.listen(ctx, c.Port, trust) })
}

func (s *Syncer) setListening(ctx context.Context, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case ctx.Err() != nil:
	case err == nil:
		s.failure = ""
	case s.failure == "":
		s.failure = err.Error() + "; set another flowSync.port"
		s.log.Error("flow sync: peers cannot get this appliance's flows", "error", s.failure)
	}
}

func (s *Syncer) expects(addr netip.Addr) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.config.Peers, func(p netip.AddrPort) bool { return p.Addr() == addr })
}

// update makes a change to the peers, and tells the table what follows from it.
func (s *Syncer) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	var horizon time.Time
	now, settled, relend, told := time.Now(), true, false, true
	for _, p := range s.peers {
		if p.sources != nil && p.State == Connecting && now.Sub(p.AsOf) > mourningTime {
			p.sources, p.relend = nil, true
		}
		if h := p.horizon(now); horizon.IsZero() || h.Before(horizon) {
			horizon = h
		}
		told = told && p.current(now) && now.Sub(p.expected) > tellingTime
		settled, relend, p.relend = settled && p.settled(now), relend || p.relend, false
	}
	if s.table.SetHorizon(horizon); relend {
		s.lend()
	}
	if told {
		s.table.Forgive()
	}
	if settled != s.settled {
		s.settled = settled
		signal(s.changed)
	}
}

func (s *Syncer) lend() {
	var sources []netip.Addr
	for _, p := range s.peers {
		sources = append(sources, p.sources...)
	}
	s.table.Borrow(sources)
}

// Addresses gives each peer's source addresses, by the one at which it is reached.
func (s *Syncer) Addresses() map[netip.Addr][]netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make(map[netip.Addr][]netip.Addr, len(s.peers))
	for addr, p := range s.peers {
		all[addr.Addr()] = p.sources
	}
	return all
}

// Changed has a value when it is worth calling Synced or TakeDrains again. Time alone can also change that.
func (s *Syncer) Changed() <-chan struct{} { return s.changed }

// Synced reports whether each peer's flows are here, or else that peer is not to be had. Alone is whether none is heard.
func (s *Syncer) Synced() (settled, alone bool) {
	s.update(func() {
		alone = len(s.peers) > 0
		for _, p := range s.peers {
			alone = alone && p.State != Copying && !p.current(time.Now())
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.settled, alone
}

// AwaitPeers waits for every peer anew, as when a link has come back.
func (s *Syncer) AwaitPeers() {
	s.update(func() {
		for _, p := range s.peers {
			p.expected, p.refuses = time.Now(), false
			signal(p.redial)
		}
	})
}

// HandOver also sends the connections that are half open, since another machine is about to get their next packets.
func (s *Syncer) HandOver() {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.feed.handover = time.Now()
}

// Status returns nil while flow sync is off.
func (s *Syncer) Status() *Status {
	subscribers, _, _ := s.feed.state()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config.Port == 0 {
		return nil
	}
	status := &Status{Port: s.config.Port, Error: cmp.Or(s.config.Refusal, s.failure), Subscribers: subscribers, TurnedAway: s.turnedAway.Load(), Peers: []PeerStatus{}}
	for _, addr := range slices.SortedFunc(maps.Keys(s.peers), netip.AddrPort.Compare) {
		p := s.peers[addr].PeerStatus
		if p.Refused = maps.Clone(p.Refused); p.State == Current && time.Since(p.AsOf) >= maxLag {
			p.State = Lagging
		}
		s.peers[addr].standing(&p, s.notice.Drains)
		status.Peers = append(status.Peers, p)
	}
	return status
}

// Close sends the last changes, and leaves the table alone from then on.
func (s *Syncer) Close() {
	s.feed.drain()
	s.stop()
	s.running.Wait()
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
}
