package ctrl

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/bgp"
	"github.com/weir-lb/weir/ctrl/internal/flowsync"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// A syncer is a flowsync.Syncer.
type syncer interface {
	Set(model.FlowSync)
	SetNotice(flowsync.Notice)
	Synced() (synced, alone bool)
	Addresses() map[netip.Addr][]netip.Addr
	TakeDrains() model.Drains
	AwaitPeers()
	HandOver()
}

// flowSync is the loop's side of flow sync. New settings reach the syncer only after the step's publication,
// since peers' flows are checked against the fast path's table. The step decides as if they had already.
type flowSync struct {
	syncer syncer

	wanted model.FlowSync
	stale  bool           // active may have to change
	active model.FlowSync // wanted, without this machine among the peers
	sent   model.FlowSync // as the syncer has them
	unsent bool

	notice        flowsync.Notice
	noSession     bool // the appliance has BGP peers, and a session with none
	drainsChanged chan struct{}
}

func newFlowSync(s syncer) flowSync {
	s.SetNotice(flowsync.Notice{}) // peers take an appliance that sends none to be serving
	return flowSync{syncer: s, drainsChanged: make(chan struct{}, 1)}
}

func (s *flowSync) on() bool { return s.wanted.Port != 0 }

// prepare makes the wanted settings the active ones, for send to pass on.
func (s *flowSync) prepare(host nexthop.Host) {
	s.active = s.wanted
	s.active.Peers = slices.DeleteFunc(slices.Clone(s.wanted.Peers), func(peer netip.AddrPort) bool {
		return slices.Contains(host.Addrs, peer.Addr())
	})
	s.stale = false
	s.unsent = true
}

func (s *flowSync) send() {
	if s.unsent {
		s.syncer.Set(s.active)
		s.sent = s.active
		s.unsent = false
	}
}

// peers gives each active peer's source addresses, by the one at which it is reached.
func (s *flowSync) peers() map[netip.Addr][]netip.Addr {
	known := s.syncer.Addresses()
	peers := make(map[netip.Addr][]netip.Addr)
	for _, peer := range s.active.Peers {
		peers[peer.Addr()] = known[peer.Addr()]
	}
	return peers
}

// progress returns what the syncer's Synced would, if it had the active settings.
func (s *flowSync) progress() (synced, alone bool) {
	if !s.unsent {
		return s.syncer.Synced()
	}
	kept := 0 // the peers whose connections will stay
	for _, peer := range s.active.Peers {
		if s.active.Key == s.sent.Key && slices.Contains(s.sent.Peers, peer) {
			kept++
		}
	}
	switch {
	case len(s.active.Peers) == 0:
		return true, false
	case kept == 0:
		return false, true
	}
	synced, alone = s.syncer.Synced()
	return synced && kept == len(s.active.Peers), alone
}

// setSessions is periodic, since the speaker tells nobody of a session's state.
func (s *flowSync) setSessions(peers []bgp.PeerStatus) {
	established := func(p bgp.PeerStatus) bool { return p.State == bgp.Established }
	s.noSession = len(peers) > 0 && !slices.ContainsFunc(peers, established)
}

// setServing lets the peers know whether they can leave the traffic to this appliance.
func (s *flowSync) setServing(fit bool) {
	if serving := fit && !s.noSession; serving != s.notice.Serving {
		s.notice.Serving = serving
		s.syncer.SetNotice(s.notice)
	}
}

// setDrains tells the peers of the orders that stand, and whoever saves those.
func (s *flowSync) setDrains(orders model.Drains) {
	s.notice.Drains = orders
	s.syncer.SetNotice(s.notice)
	select {
	case s.drainsChanged <- struct{}{}:
	default:
	}
}

// addDrains takes in orders to drain backends, from a change or from a peer.
func (l *loop) addDrains(orders model.Drains) {
	changed := l.observer.AddDrains(orders)
	if changed {
		l.sync.setDrains(l.observer.Drains())
	}
}
