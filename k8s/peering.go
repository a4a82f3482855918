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
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/translate"
)

// peering is what the cluster asks of this appliance in particular. It never changes.
type peering struct {
	peers    []translate.Peer
	readings readings // of their Secrets
	drained  bool
}

// next reads the watches, and takes in any fresh readings.
func (p peering) next(w *watches, settings Settings, fresh readings) peering {
	next, own, name := peering{readings: make(readings)}, make(labels.Set), strings.ToLower(settings.Name)
	for _, node := range w.nodes.find(name) {
		maps.Copy(own, node.Labels)
	}
	for _, self := range w.appliances.find(name) {
		maps.Copy(own, self.Labels)
		next.drained = self.Spec.Drain
	}
	maps.Copy(own, settings.Labels)

	next.peers = translate.Peers(w.peers.all(), own)
	for _, peer := range next.peers {
		ref := peer.Secret
		last, known := p.readings[ref]
		// Until another Secret has been read, the session goes on with the old one's password.
		if i := slices.IndexFunc(p.peers, func(old translate.Peer) bool { return old.Origin == peer.Origin }); !known && i >= 0 && ref.Name != "" {
			last, known = p.readings[p.peers[i].Secret]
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
	return refs
}

// model gives each peer its password, or a reason not to start.
func (p peering) model() (peers []model.Peer) {
	for _, peer := range p.peers {
		if r := p.readings[peer.Secret]; peer.Secret.Name != "" && r.password == "" {
			peer.Refusal = cmp.Or(peer.Refusal, r.failure, "its Secret has yet to be read")
		} else {
			peer.Password = r.password
		}
		peers = append(peers, peer.Peer)
	}
	return peers
}

// setPeering adds the difference to change.
func (s *state) setPeering(next peering, change *model.Change) {
	old := s.peering
	if s.peering = next; !reflect.DeepEqual(old.model(), next.model()) {
		change.Peers, s.unsaved = new(next.model()), true
	}
	if old.drained != next.drained {
		change.Drained, s.unsaved = new(next.drained), true
	}
	s.unsaved = s.unsaved || !slices.Equal(old.secrets(), next.secrets())
}

// CheckRelief returns an error unless an appliance other than the named one is known to be ready and, if that matters, to have a BGP session.
func (s *Source) CheckRelief(name string, speaking bool) error {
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
