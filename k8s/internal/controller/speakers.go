package controller

import (
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/policy"
)

// speakers is what the appliances would make of a policy's bgp.
type speakers struct {
	peers   map[netip.Addr]bool // of a BGPPeer, or of some appliance's file
	allowed policy.Allowed      // by every appliance
}

func (f *fleet) speakers() speakers {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.known
}

func (f *fleet) updatePeer(old, next *v1alpha1.BGPPeer, q queue) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if next == nil {
		delete(f.peers, old.Name)
	} else {
		f.peers[next.Name] = next.Spec.Address.Addr()
	}
	f.survey(q)
}

func (f *fleet) survey(q queue) {
	next := speakers{peers: make(map[netip.Addr]bool)}
	for _, addr := range f.peers {
		next.peers[addr] = true
	}
	for i, name := range slices.Sorted(maps.Keys(f.appliances)) {
		status := f.appliances[name].Status
		for _, p := range status.BGPPeers {
			next.peers[v1alpha1.IP(p.Address).Addr()] = true
		}
		if own := allowedBy(status); i == 0 {
			next.allowed = own
		} else {
			next.allowed = next.allowed.And(own)
		}
	}
	if !reflect.DeepEqual(next, f.known) {
		f.known = next
		f.changed(q)
	}
}

func allowedBy(status v1alpha1.ApplianceStatus) policy.Allowed {
	if status.AllowedCommunities == nil {
		return nil
	}
	allowed := policy.Allowed{}
	for _, text := range *status.AllowedCommunities {
		if c, err := model.ParseCommunity(text); err == nil && !slices.Contains(allowed, c) {
			allowed = append(allowed, c)
		}
	}
	return allowed
}

// strangers returns a sentence on those of a route's peers that do not exist, or nothing.
func (s speakers) strangers(route model.RouteOptions) string {
	unknown := slices.DeleteFunc(slices.Clone(route.Peers), func(addr netip.Addr) bool { return s.peers[addr] })
	switch len(unknown) {
	case 0:
		return ""
	case len(route.Peers):
		return fmt.Sprintf(" But no BGP peer has an address in %.300s, so the route goes to nobody. Correct spec.bgp.peers, or add the peer.", fmt.Sprint(unknown))
	}
	return fmt.Sprintf(" But no BGP peer has an address in %.300s, so that matches nothing. Correct spec.bgp.peers, or add the peer.", fmt.Sprint(unknown))
}
