package k8s

import (
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

// conditionsOf returns those of a Service, an ElasticIP or a Gateway.
func conditionsOf(name string, w *watches) []metav1.Condition {
	for _, e := range w.elastics.find(name) {
		return e.Status.Conditions
	}
	for _, g := range w.gateways.find(name) {
		return g.Status.Conditions
	}
	for _, s := range w.services.find(name) {
		return s.Status.Conditions
	}
	return nil
}

// withoutUnprobed notes which addresses are to be probed for a service, and leaves out those that may be in use.
// One that this appliance has served stays, so that no restart waits for a probe.
func (s *state) withoutUnprobed(name string, next *service, w *watches) *service {
	probing := v1alpha1.Probing(conditionsOf(name, w))
	changed := !slices.Equal(probing, s.probing[name])
	if len(probing) == 0 {
		delete(s.probing, name)
		// Thousands may end one by one, and telling the prober takes as long as there are services.
		s.reprobe = s.reprobe || changed && (len(s.probing) < probeBatch || len(s.probing)%probeBatch == 0)
		return next
	}
	s.reprobe = s.reprobe || changed
	s.probing[name] = probing
	if next == nil {
		return nil
	}
	unprobed := func(addr netip.Addr) bool {
		return slices.Contains(probing, addr) && !s.serves(name, addr) && !s.prober.free(addr)
	}
	next.Addrs = slices.DeleteFunc(next.Addrs, unprobed)
	next.VIPs = slices.DeleteFunc(next.VIPs, func(v model.VIP) bool { return unprobed(v.Addr.Addr()) })
	return next
}

func (s *state) serves(name string, addr netip.Addr) bool {
	return s.services[name] != nil && slices.Contains(s.services[name].Addrs, addr)
}

// addProbed adds the services whose address has been found free, and is not served yet.
func (s *state) addProbed(b *batch) {
	for name, addrs := range s.probing {
		if slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !s.serves(name, addr) && s.prober.free(addr) }) {
			b.service(name)
		}
	}
}

// askProber tells it what the controller wants to know, and reports whether that alone has changed its findings.
// It must follow the publishing of a change, or else an address that has just been given up would still be answered for.
func (s *state) askProber(w *watches) bool {
	if !s.reprobe {
		return false
	}
	s.reprobe = false
	asked := make(map[netip.Addr]bool)
	for _, addrs := range s.probing {
		for _, addr := range addrs {
			asked[addr] = true
		}
	}
	for _, p := range w.pools.all() {
		for _, addr := range v1alpha1.Probing(p.Status.Conditions) {
			asked[addr] = true
		}
	}
	if len(asked) == 0 && s.prober.idle() {
		return false
	}
	return s.prober.set(asked, s.held(), func(addr netip.Addr) bool {
		return slices.ContainsFunc(s.cluster.Pools, func(p *pool.Pool) bool { return p.Contains(addr) })
	})
}

// held returns the cluster's addresses that this appliance serves, or sends from.
func (s *state) held() map[netip.Addr]bool {
	held := make(map[netip.Addr]bool)
	for _, service := range s.services {
		for _, addr := range service.Addrs {
			held[addr] = true
		}
	}
	for _, p := range s.peering.failover.pools.Pools {
		for _, addr := range p.SNAT {
			held[addr] = true
		}
	}
	return held
}
