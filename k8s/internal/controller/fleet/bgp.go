package fleet

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/policy"
)

// BGP is what the bgp block of a ServicePolicy may name. It never changes.
type BGP struct {
	Peers   map[netip.Addr]bool // of a BGPPeer, or of some appliance's file
	Allowed policy.Allowed      // by every appliance
}

// BGP returns the current peers and communities.
func (f *Fleet) BGP() BGP {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.bgp
}

// UpdatePeer takes a nil old for a creation, and a nil next for a deletion.
func (f *Fleet) UpdatePeer(old, next *v1alpha1.BGPPeer) Changed {
	f.mu.Lock()
	defer f.mu.Unlock()
	if next == nil {
		delete(f.peers, old.Name)
	} else {
		f.peers[next.Name] = next.Spec.Address.Addr()
	}
	return f.refreshBGP()
}

func (f *Fleet) refreshBGP() Changed {
	next := BGP{Peers: make(map[netip.Addr]bool)}
	for _, addr := range f.peers {
		next.Peers[addr] = true
	}
	for i, name := range slices.Sorted(maps.Keys(f.appliances)) {
		a := f.appliances[name]
		for _, p := range a.Status.BGPPeers {
			next.Peers[v1alpha1.IP(p.Address).Addr()] = true
		}
		if i == 0 {
			next.Allowed = allowedBy(a)
		} else {
			next.Allowed = next.Allowed.And(allowedBy(a))
		}
	}
	old := f.bgp
	f.bgp = next
	return Changed{BGP: !reflect.DeepEqual(old, next)}
}

func allowedBy(a *v1alpha1.Appliance) policy.Allowed {
	if a.Status.AllowedCommunities == nil {
		return nil
	}
	allowed := policy.Allowed{}
	for _, text := range *a.Status.AllowedCommunities {
		if c, err := model.ParseCommunity(text); err == nil && !slices.Contains(allowed, c) {
			allowed = append(allowed, c)
		}
	}
	return allowed
}

func speaksBGP(a *v1alpha1.Appliance) bool {
	return slices.ContainsFunc(a.Status.BGPPeers, func(p v1alpha1.PeerStatus) bool { return p.State != "refused" })
}
