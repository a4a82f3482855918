package desired

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/policy"
	"github.com/weir-lb/weir/k8s/internal/secrets"
	"github.com/weir-lb/weir/k8s/internal/store"
)

// TakeUnsaved returns the model if it has changed since the last call, and otherwise nil.
func (s *State) TakeUnsaved(now time.Time) *store.Snapshot {
	if !s.unsaved {
		return nil
	}
	s.unsaved = false
	passwords := make(map[v1alpha1.SecretKey]model.Secret)
	for ref, result := range s.peering.passwords {
		if result.Password != "" {
			passwords[ref] = result.Password
		}
	}
	return &store.Snapshot{
		Time:      now,
		Services:  slices.Collect(maps.Values(s.services.byOrigin)),
		Routes:    s.routes,
		Peers:     s.peering.peers,
		Drained:   s.peering.drained,
		Failover:  s.peering.failover,
		Passwords: passwords,
	}
}

// Restore starts from a saved model, as far as the present settings allow it.
func (s *State) Restore(saved *store.Snapshot) model.Change {
	s.routes = saved.Routes
	change := s.narrow(saved.Services)
	p := peering{
		peers:        saved.Peers,
		failover:     saved.Failover,
		needsSyncKey: s.settings.SyncKey,
		passwords:    make(secrets.Results),
		drained:      saved.Drained,
	}
	for ref, password := range saved.Passwords {
		p.passwords[ref] = secrets.Result{Password: password}
	}
	s.setPeering(p, &change)
	return change
}

// Restrict applies as much of new settings as needs no cluster. The next Update translates everything again.
func (s *State) Restrict(to Settings) model.Change {
	s.configure(to)
	s.live = false
	return s.narrow(slices.Collect(maps.Values(s.services.byOrigin)))
}

// narrow serves what the settings allow of translations that were made under other settings.
func (s *State) narrow(list []*store.Service) model.Change {
	allowed := policy.Allowed(s.settings.AllowedCommunities)
	badBackend := func(b model.Backend) bool { return !s.cluster.Allows(b.Addr.Addr()) }
	for _, old := range list {
		badCommunity := func(c model.Community) bool {
			return !allowed.Permits(c) && !slices.Contains(old.OperatorCommunities, c)
		}
		next := *old
		next.VIPs = slices.Clone(old.VIPs)
		for i, v := range next.VIPs {
			next.VIPs[i].Backends = slices.DeleteFunc(slices.Clone(v.Backends), badBackend)
			next.VIPs[i].Route.Communities = slices.DeleteFunc(slices.Clone(v.Route.Communities), badCommunity)
		}
		s.set(next.Origin, &next)
	}
	if !s.settings.PodRoutes {
		s.routes = nil
	}
	// The first Update does all that follows from new addresses.
	change, _ := s.services.takeChange()
	s.probing.outdated = true
	change.Routes = new(s.routes)
	return change
}
