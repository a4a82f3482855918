package k8s

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/elastic"
	"github.com/weir-lb/weir/k8s/internal/policy"
	"github.com/weir-lb/weir/k8s/internal/translate"
)

func hasFirewall(p *v1alpha1.ServicePolicy) bool { return p != nil && len(p.Spec.Firewall) > 0 }

// mayExposeServices reports whether an ElasticIP could lead to a Service that has a firewall, whatever its type.
func (w *watches) mayExposeServices() bool {
	return w.policies.indexer != nil && len(w.elastics.all()) > 0 && slices.ContainsFunc(w.policies.all(), hasFirewall)
}

// readFirewalls follows those of the Services in b, and adds to b the ElasticIPs on which a change bears.
func (s *state) readFirewalls(b *batch, w *watches) {
	var changed []*translate.Firewall
	for name := range b.services {
		old, next := s.cluster.Firewalls[name], s.firewall(name, w)
		if reflect.DeepEqual(old, next) {
			continue
		}
		changed = append(changed, old, next)
		if next == nil {
			delete(s.cluster.Firewalls, name)
		} else {
			s.cluster.Firewalls[name] = next
		}
	}
	if len(changed) == 0 {
		return
	}
	nodes := s.cluster.NodeAddrs()
	for _, e := range w.elastics.all() {
		name := elastic.Origin(e.Name)
		for _, v := range s.last(name, e).VIPs {
			if slices.ContainsFunc(changed, func(f *translate.Firewall) bool { return f.Covers(v, nodes) }) {
				b.service(name)
			}
		}
	}
}

// firewall returns nil for a Service that has none. If it cannot be read, the last one stays, or else nobody is let in.
func (s *state) firewall(service string, w *watches) *translate.Firewall {
	winner := policy.Winner(w.policies.find(service))
	if !hasFirewall(winner) {
		return nil
	}
	settings, _ := policy.Read(winner, s.cluster.Timing, s.settings.AllowedCommunities) // the controller tells the tenant
	rules := policy.Closed()
	if settings.Guard != nil {
		rules = settings.Guard.Firewall
	} else if last := s.cluster.Firewalls[service]; last != nil {
		rules = last.Rules
	}
	namespace, name, _ := strings.Cut(service, "/")
	key := types.NamespacedName{Namespace: namespace, Name: name}
	return translate.ReadFirewall(rules, settings.Balancing.Ranges, w.Service(key), w.slicesOf(key))
}
