package k8s

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/groups"
	"github.com/weir-lb/weir/k8s/internal/translate"
)

// peering is what the cluster asks of this appliance in particular. It never changes.
type peering struct {
	peers    []translate.Peer
	failover failover
	readings readings // of the Secrets of both
	drained  bool
}

// next reads the watches, and takes in any fresh readings.
func (p peering) next(w *watches, settings Settings, f failover, fresh readings) peering {
	name := strings.ToLower(settings.Name)
	next, own := peering{failover: f, readings: make(readings)}, labelsOf(w, name)
	for _, self := range w.appliances.find(name) {
		next.drained = self.Spec.Drain
	}
	maps.Copy(own, settings.Labels)
	next.peers = translate.Peers(w.peers.all(), own)

	// Until another Secret has been read, a session or a group goes on with the old one's password.
	former := make(map[v1alpha1.SecretKey]v1alpha1.SecretKey)
	for _, peer := range next.peers {
		if i := slices.IndexFunc(p.peers, func(old translate.Peer) bool { return old.Origin == peer.Origin }); i >= 0 {
			former[peer.Secret] = p.peers[i].Secret
		}
	}
	for _, g := range f.groups {
		if i := slices.IndexFunc(p.failover.groups, func(old groups.Group) bool { return old.ID == g.ID }); i >= 0 {
			former[g.Secret] = p.failover.groups[i].Secret
		}
	}
	for _, ref := range next.secrets() {
		last, known := p.readings[ref]
		if !known {
			last, known = p.readings[former[ref]]
		}
		if r, read := fresh[ref]; read && (!r.passing || last.password == "") {
			last, known = r, true
		}
		if known {
			next.readings[ref] = last
		}
	}
	return next
}

func (p peering) secrets() (refs []v1alpha1.SecretKey) {
	for _, peer := range p.peers {
		if peer.Secret.Name != "" {
			refs = append(refs, peer.Secret)
		}
	}
	return append(refs, p.failover.secrets()...)
}

// model gives each peer its password, or a reason not to start.
func (p peering) model() (peers []model.Peer) {
	for _, peer := range p.peers {
		if peer.Secret.Name != "" {
			password, refusal := p.readings[peer.Secret].use()
			peer.Password, peer.Refusal = password, cmp.Or(peer.Refusal, refusal)
		}
		peers = append(peers, peer.Peer)
	}
	return peers
}

// setPeering adds the difference to change.
func (s *state) setPeering(next peering, change *model.Change) {
	old := s.peering
	if s.peering = next; !reflect.DeepEqual(old.model(), next.model()) {
		change.Peers = new(next.model())
	}
	if old.drained != next.drained {
		change.Drained = new(next.drained)
	}
	diffFailover(old, next, change)
	s.unsaved = s.unsaved || !reflect.DeepEqual(old, next)
}

// CheckOtherReady returns an error unless an appliance other than the named one is known to be ready and, if that matters, to have a BGP session.
func (s *Source) CheckOtherReady(name string, speaking bool) error {
	if !s.Status().Connected {
		return errors.New("the cluster cannot be asked whether another appliance is ready")
	}
	for _, other := range s.watches.appliances.all() {
		alive := time.Since(other.Status.Heartbeat.Time) < 2*v1alpha1.HeartbeatInterval
		heard := !speaking || slices.ContainsFunc(other.Status.BGPPeers, func(p v1alpha1.PeerStatus) bool { return p.State == "established" })
		if !strings.EqualFold(other.Name, name) && alive && heard && !other.Spec.Drain && meta.IsStatusConditionTrue(other.Status.Conditions, v1alpha1.ConditionReady) {
			return nil
		}
	}
	return errors.New("this is the last ready appliance; see 'kubectl get appliances'")
}
