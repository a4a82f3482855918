package desired

import (
	"cmp"
	"reflect"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/secrets"
	"github.com/weir-lb/weir/k8s/internal/store"
	"github.com/weir-lb/weir/k8s/internal/translate"
)

// peering is what the cluster asks of this appliance in particular. It never changes.
type peering struct {
	peers        []translate.Peer
	failover     store.Failover
	needsSyncKey bool
	passwords    secrets.Results
	drained      bool
}

func (s *State) nextPeering(failover store.Failover, fetched secrets.Results) peering {
	next := peering{
		peers:        translate.Peers(s.cache.Peers.All(), s.labelsOf(s.ownName())),
		failover:     failover,
		needsSyncKey: s.settings.SyncKey,
	}
	if self := s.cache.Appliances.Get(s.ownName()); self != nil {
		next.drained = self.Spec.Drain
	}
	next.passwords = nextPasswords(s.peering, next, fetched)
	return next
}

// setPeering adds the difference to change.
func (s *State) setPeering(next peering, change *model.Change) {
	old := s.peering
	s.peering = next
	if peers := next.bgpPeers(); !reflect.DeepEqual(old.bgpPeers(), peers) {
		change.Peers = &peers
	}
	if list := next.vrrpGroups(); !reflect.DeepEqual(old.vrrpGroups(), list) {
		change.Groups = &list
	}
	if flowSync := next.flowSync(); !reflect.DeepEqual(old.flowSync(), flowSync) {
		change.FlowSync = &flowSync
	}
	if old.drained != next.drained {
		change.Drained = new(next.drained)
	}
	if !reflect.DeepEqual(old, next) {
		s.unsaved = true
	}
}

// bgpPeers gives each peer its password, or a reason not to start.
func (p peering) bgpPeers() (peers []model.Peer) {
	for _, peer := range p.peers {
		if peer.Secret.Name != "" {
			password, refusal := p.passwords[peer.Secret].Use()
			peer.Password = password
			peer.Refusal = cmp.Or(peer.Refusal, refusal)
		}
		peers = append(peers, peer.Peer)
	}
	return peers
}

// vrrpGroups gives each group its password, or a reason not to run.
func (p peering) vrrpGroups() (list []model.VRRPGroup) {
	for _, g := range p.failover.Groups {
		if needsPassword(g) {
			g.Password, g.Refusal = p.passwords[g.Secret].Use()
		}
		list = append(list, g.VRRPGroup)
	}
	return list
}

func (p peering) flowSync() model.FlowSync {
	flowSync := model.FlowSync{Peers: p.failover.SyncPeers}
	if p.needsSyncKey {
		flowSync.Key, flowSync.Refusal = p.passwords[v1alpha1.FlowSyncKey()].Use()
	}
	return flowSync
}
