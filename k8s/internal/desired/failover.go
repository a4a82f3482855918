package desired

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/internal/groups"
	"github.com/weir-lb/weir/k8s/internal/store"
	"github.com/weir-lb/weir/k8s/internal/watch"
)

// NextExpiry returns when the next toleration of a taint runs out, or the zero time if none will.
func (s *State) NextExpiry() time.Time { return s.nextExpiry }

// ownName returns the name of this appliance's object, and of its Node if it has one.
func (s *State) ownName() string { return strings.ToLower(s.settings.Name) }

// nextFailover works out this appliance's VRRP groups and flow sync peers. It reads the pools only if they have changed.
func (s *State) nextFailover(poolsChanged bool, now time.Time) store.Failover {
	pools := s.peering.failover.Pools
	if poolsChanged {
		pools = groups.ReadPools(pools, s.cache.Pools.All(), s.services.addrs)
	}
	members := s.members(now)
	instances := groups.Read(s.cache.Instances.All(), pools.ID)
	named, expiry := groups.Assign(instances, members, s.ownName(), now)
	s.nextExpiry = expiry
	return store.Failover{
		Pools:     pools,
		Groups:    pools.Join(named, members, s.ownName(), s.services.anyOutsidePools()),
		SyncPeers: s.syncPeers(),
	}
}

func (s *State) syncPeers() (peers []netip.AddrPort) {
	for _, other := range s.cache.Appliances.All() {
		if other.Status.FlowSync == nil || other.Name == s.ownName() {
			continue
		}
		addr, err := netip.ParseAddrPort(other.Status.FlowSync.Address)
		if err == nil && model.Routable(addr.Addr()) {
			peers = append(peers, addr)
		}
	}
	slices.SortFunc(peers, netip.AddrPort.Compare)
	return peers[:min(len(peers), model.MaxSyncPeers)]
}

// members lists all appliances, this one too, by name.
func (s *State) members(now time.Time) (members []groups.Member) {
	names := watch.Set{s.ownName(): true}
	for _, a := range s.cache.Appliances.All() {
		names.Add(a.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		m := groups.Member{Name: name, Labels: s.labelsOf(name)}
		if node := s.cache.Nodes.Get(name); node != nil {
			m.Taints = slices.Clone(node.Spec.Taints)
		}
		members = append(members, m)
	}
	s.dateTaints(members, now)
	return members
}

// dateTaints gives a NoExecute taint that has no time, as one from kubectl, the time at which it was first seen.
func (s *State) dateTaints(members []groups.Member, now time.Time) {
	since := make(map[string]time.Time)
	for _, m := range members {
		for i, taint := range m.Taints {
			if taint.TimeAdded != nil || taint.Effect != corev1.TaintEffectNoExecute {
				continue
			}
			key := m.Name + " " + taint.ToString()
			since[key] = cmp.Or(s.taintedSince[key], now)
			m.Taints[i].TimeAdded = new(metav1.NewTime(since[key]))
		}
	}
	s.taintedSince = since
}

// labelsOf returns the labels of an appliance's Node, and over them those of its object.
// This appliance's settings come over both, since its object may lag behind them.
func (s *State) labelsOf(name string) labels.Set {
	all := make(labels.Set)
	if node := s.cache.Nodes.Get(name); node != nil {
		maps.Copy(all, node.Labels)
	}
	if appliance := s.cache.Appliances.Get(name); appliance != nil {
		maps.Copy(all, appliance.Labels)
	}
	if name == s.ownName() {
		maps.Copy(all, s.settings.Labels)
	}
	return all
}
