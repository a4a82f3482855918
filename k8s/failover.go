package k8s

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/groups"
)

// failover is what the cluster asks of this appliance's VRRP and flow sync. It never changes.
type failover struct {
	pools    groups.PoolSet
	groups   []groups.Group
	peers    []netip.AddrPort
	needsKey bool
}

// nextFailover reads the watches, and the pools only if told to.
func (s *state) nextFailover(w *watches, pools bool) failover {
	old, self := s.peering.failover, strings.ToLower(s.settings.Name)
	next := failover{pools: old.pools, needsKey: s.settings.SyncKey}
	if pools {
		next.pools = groups.ReadPools(old.pools, w.pools.all(), func(yield func(netip.Addr) bool) {
			for _, service := range s.services {
				for _, addr := range service.Addrs {
					if !yield(addr) {
						return
					}
				}
			}
		})
	}

	members, instances := s.members(w, self), groups.Read(w.instances.all(), next.pools.ID)
	next.groups, s.review = groups.Assign(instances, members, self, time.Now())
	next.groups = next.pools.Join(next.groups, members, self, len(s.unoffered) > 0)

	for _, other := range w.appliances.all() {
		if told := other.Status.FlowSync; told != nil && other.Name != self {
			if addr, err := netip.ParseAddrPort(told.Address); err == nil && model.Routable(addr.Addr()) {
				next.peers = append(next.peers, addr)
			}
		}
	}
	slices.SortFunc(next.peers, netip.AddrPort.Compare)
	next.peers = next.peers[:min(len(next.peers), model.MaxSyncPeers)]
	return next
}

// members lists all appliances, this one too, by name.
func (s *state) members(w *watches, self string) (members []groups.Member) {
	names, tainted := set{self: true}, make(map[string]time.Time)
	for _, a := range w.appliances.all() {
		names[a.Name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		m := groups.Member{Name: name, Labels: labelsOf(w, name)}
		if name == self {
			maps.Copy(m.Labels, s.settings.Labels)
		}
		for _, node := range w.nodes.find(name) {
			m.Taints = slices.Clone(node.Spec.Taints)
		}
		for i, taint := range m.Taints {
			if key := name + " " + taint.ToString(); taint.TimeAdded == nil && taint.Effect == corev1.TaintEffectNoExecute { // as from kubectl
				tainted[key] = cmp.Or(s.tainted[key], time.Now())
				m.Taints[i].TimeAdded = new(metav1.NewTime(tainted[key]))
			}
		}
		members = append(members, m)
	}
	s.tainted = tainted
	return members
}

// labelsOf returns those of an appliance's Node and, over them, of its own object.
func labelsOf(w *watches, name string) labels.Set {
	all := make(labels.Set)
	for _, node := range w.nodes.find(name) {
		maps.Copy(all, node.Labels)
	}
	for _, appliance := range w.appliances.find(name) {
		maps.Copy(all, appliance.Labels)
	}
	return all
}

func (f failover) secrets() (refs []v1alpha1.SecretKey) {
	for _, g := range f.groups {
		if g.Secret.Name != "" && g.Priority != 0 {
			refs = append(refs, g.Secret)
		}
	}
	if f.needsKey {
		refs = append(refs, v1alpha1.FlowSyncKey())
	}
	return refs
}

// model gives each group its password, or a reason not to run, and flow sync its key.
func (f failover) model(r readings) (list []model.VRRPGroup, sync model.FlowSync) {
	for _, g := range f.groups {
		if g.Secret.Name != "" && g.Priority != 0 {
			g.Password, g.Refusal = r[g.Secret].use()
		}
		list = append(list, g.VRRPGroup)
	}
	if sync.Peers = f.peers; f.needsKey {
		sync.Key, sync.Refusal = r[v1alpha1.FlowSyncKey()].use()
	}
	return list, sync
}

// diffFailover adds the difference to change.
func diffFailover(old, next peering, change *model.Change) {
	oldGroups, oldSync := old.failover.model(old.readings)
	nextGroups, nextSync := next.failover.model(next.readings)
	if !reflect.DeepEqual(oldGroups, nextGroups) {
		change.Groups = &nextGroups
	}
	if !reflect.DeepEqual(oldSync, nextSync) {
		change.FlowSync = &nextSync
	}
}
