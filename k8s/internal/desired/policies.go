package desired

import (
	"fmt"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/internal/policy"
	"github.com/weir-lb/weir/k8s/internal/watch"
)

// readPolicy reads the policy of a Service. If its firewall cannot be read, that of the VIPs which were served stays.
// If there were none, nobody is let in.
func (s *State) readPolicy(service string, served []model.VIP) (policy.Settings, error) {
	winner := policy.Winner(s.cache.Policies.Find(service))
	settings, invalid := policy.Read(winner, s.cluster.Timing, s.settings.AllowedCommunities)
	switch {
	case settings.FirewallInvalid && len(served) > 0:
		settings.FlowPolicy = served[0].FlowPolicy
	case settings.FirewallInvalid:
		settings.FlowPolicy = &model.FlowPolicy{Name: service, Firewall: policy.DenyAll()}
	}
	return settings, invalid
}

// logPolicies warns of each policy of a Service that is not applied, once for each edit. Invalid is the winner's error.
func (s *State) logPolicies(service string, invalid error) {
	all := s.cache.Policies.Find(service)
	winner := policy.Winner(all)
	var versions watch.Set
	for _, p := range all {
		if p == winner && invalid == nil {
			continue
		}
		version := fmt.Sprint(p.UID, p.Generation, p == winner)
		versions.Add(version)
		switch {
		case s.loggedPolicies[service][version]:
		case p == winner:
			s.log.Warn("ServicePolicy is invalid, and only its firewall and bgp.peers hold", "service", service,
				"policy", p.Name, "error", invalid)
		default:
			s.log.Warn("ServicePolicy is ignored, since another comes first", "service", service, "policy", p.Name,
				"first", winner.Name)
		}
	}
	if versions == nil {
		delete(s.loggedPolicies, service)
	} else {
		s.loggedPolicies[service] = versions
	}
}
