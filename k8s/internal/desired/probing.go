package desired

import (
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/dad"
	"github.com/weir-lb/weir/k8s/internal/pool"
	"github.com/weir-lb/weir/k8s/internal/store"
	"github.com/weir-lb/weir/k8s/internal/watch"
)

// probing follows the addresses that the controller has chosen, and wants probed before they are served.
type probing struct {
	prober   *dad.Prober
	wanted   map[string][]netip.Addr // by origin
	outdated bool                    // the prober has yet to be told of a change
}

func (p *probing) want(origin string, addrs []netip.Addr) {
	if slices.Equal(addrs, p.wanted[origin]) {
		return
	}
	if len(addrs) > 0 {
		p.wanted[origin] = addrs
		p.outdated = true
		return
	}
	delete(p.wanted, origin)
	// Thousands may end one by one, and telling the prober takes as long as there are services.
	if left := len(p.wanted); left < dad.BatchSize || left%dad.BatchSize == 0 {
		p.outdated = true
	}
}

// conditionsOf returns those of a Service, an ElasticIP or a Gateway.
func (s *State) conditionsOf(origin string) []metav1.Condition {
	if e := s.cache.ElasticIPs.Get(origin); e != nil {
		return e.Status.Conditions
	}
	if g := s.cache.Gateways.Get(origin); g != nil {
		return g.Status.Conditions
	}
	if service := s.cache.Services.Get(origin); service != nil {
		return service.Status.Conditions
	}
	return nil
}

// withoutUnprobed notes which addresses are to be probed for a service, and leaves out those that may be in use.
// An address that this appliance has served stays, so that no restart waits for a probe.
func (s *State) withoutUnprobed(origin string, next *store.Service) *store.Service {
	wanted := v1alpha1.Probing(s.conditionsOf(origin))
	s.probing.want(origin, wanted)
	if next == nil || len(wanted) == 0 {
		return next
	}
	unprobed := func(addr netip.Addr) bool {
		return slices.Contains(wanted, addr) && !s.services.serves(origin, addr) && !s.probing.prober.Free(addr)
	}
	next.Addrs = slices.DeleteFunc(next.Addrs, unprobed)
	next.VIPs = slices.DeleteFunc(next.VIPs, func(v model.VIP) bool { return unprobed(v.Addr.Addr()) })
	return next
}

// newlyProbed returns the services with an address that has been found free, and is not served yet.
func (s *State) newlyProbed() (origins watch.Set) {
	for origin, addrs := range s.probing.wanted {
		for _, addr := range addrs {
			if !s.services.serves(origin, addr) && s.probing.prober.Free(addr) {
				origins.Add(origin)
			}
		}
	}
	return origins
}

// UpdateProber tells the prober what the controller wants to know, and reports whether that alone has changed its
// findings. It must follow the publishing of a change, or else the appliance would still answer for an address that it
// has just given up.
func (s *State) UpdateProber() (changed bool) {
	if !s.probing.outdated {
		return false
	}
	s.probing.outdated = false
	asked := make(map[netip.Addr]bool)
	for _, addrs := range s.probing.wanted {
		for _, addr := range addrs {
			asked[addr] = true
		}
	}
	for _, p := range s.cache.Pools.All() {
		for _, addr := range v1alpha1.Probing(p.Status.Conditions) {
			asked[addr] = true
		}
	}
	if len(asked) == 0 && s.probing.prober.Idle() {
		return false
	}
	pooled := func(addr netip.Addr) bool {
		return slices.ContainsFunc(s.cluster.Pools, func(p *pool.Pool) bool { return p.Contains(addr) })
	}
	return s.probing.prober.Set(asked, s.ownAddrs(), pooled)
}

// ownAddrs returns the cluster's addresses that this appliance serves, or sends from.
func (s *State) ownAddrs() map[netip.Addr]bool {
	own := make(map[netip.Addr]bool)
	for addr := range s.services.addrs {
		own[addr] = true
	}
	for _, p := range s.peering.failover.Pools.Pools {
		for _, addr := range p.SNAT {
			own[addr] = true
		}
	}
	return own
}
