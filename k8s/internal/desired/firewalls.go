package desired

import (
	"reflect"
	"slices"

	"github.com/weir-lb/weir/k8s/internal/elastic"
	"github.com/weir-lb/weir/k8s/internal/policy"
	"github.com/weir-lb/weir/k8s/internal/translate"
	"github.com/weir-lb/weir/k8s/internal/watch"
)

// readFirewalls reads those of some Services again, and returns both the old and the new form of each that has changed.
func (s *State) readFirewalls(services watch.Set) (changed []*translate.Firewall) {
	for service := range services {
		old := s.cluster.Firewalls[service]
		next := s.firewall(service)
		if reflect.DeepEqual(old, next) {
			continue
		}
		changed = append(changed, old, next)
		if next == nil {
			delete(s.cluster.Firewalls, service)
		} else {
			s.cluster.Firewalls[service] = next
		}
	}
	return changed
}

// firewall returns nil for a Service that has none. If it cannot be read, the last one stays, or else nobody is let in.
func (s *State) firewall(service string) *translate.Firewall {
	winner := policy.Winner(s.cache.Policies.Find(service))
	if !policy.HasFirewall(winner) {
		return nil
	}
	// The controller tells the tenant if the policy is invalid.
	settings, _ := policy.Read(winner, s.cluster.Timing, s.settings.AllowedCommunities)
	rules := policy.DenyAll()
	if settings.FlowPolicy != nil {
		rules = settings.FlowPolicy.Firewall
	} else if last := s.cluster.Firewalls[service]; last != nil {
		rules = last.Rules
	}
	name := policy.Target(winner)
	return translate.ReadFirewall(rules, settings.PortRanges, s.cache.Service(name), s.cache.AllSlices(name))
}

// elasticIPsCoveredBy returns the ElasticIPs to whose backends one of the firewalls may apply.
func (s *State) elasticIPsCoveredBy(firewalls []*translate.Firewall) (origins watch.Set) {
	if len(firewalls) == 0 {
		return nil
	}
	nodes := s.cluster.NodeAddrs()
	for _, e := range s.cache.ElasticIPs.All() {
		origin := elastic.Origin(e.Name)
		for _, v := range s.services.last(origin, e).VIPs {
			if slices.ContainsFunc(firewalls, func(f *translate.Firewall) bool { return f.Covers(v, nodes) }) {
				origins.Add(origin)
			}
		}
	}
	return origins
}
