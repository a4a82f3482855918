package groups

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

// A PoolSet is what the pools ask of VRRP. It never changes.
type PoolSet struct {
	// Known says that the controller has written the built-in group's settings. An ID of zero then turns it off.
	Known          bool
	ID             int
	AdvertInterval time.Duration
	Pools          []PoolAddrs
	// HasOrphans says that an address is served which no pool has any more.
	HasOrphans bool
}

// PoolAddrs has the addresses of one pool.
type PoolAddrs struct {
	Name     string
	Instance string // the KeepalivedInstance that it names
	Ranges   []model.Range
	SNAT     []netip.Addr
}

// ReadPools reads the pools. An address that is served stays with its group and its addresses for source NAT,
// even once its pool is gone.
func ReadPools(old PoolSet, objects []*v1alpha1.AddressPool, served iter.Seq[netip.Addr]) PoolSet {
	next := PoolSet{Known: old.Known, ID: old.ID, AdvertInterval: old.AdvertInterval}
	byName := func(a, b *v1alpha1.AddressPool) int { return cmp.Compare(a.Name, b.Name) }
	var pools []*pool.Pool
	for _, object := range slices.SortedFunc(slices.Values(objects), byName) {
		p := pool.Parse(object)
		addrs := PoolAddrs{Name: p.Name, Instance: p.Instance, Ranges: p.Ranges()}
		if vrrp := object.Status.VRRP; vrrp != nil {
			next.Known = true
			next.ID = int(vrrp.ID)
			next.AdvertInterval, _ = model.ParseDuration(string(vrrp.AdvertInterval)) // the model refuses zero
			addrs.SNAT = v1alpha1.Addrs(vrrp.SNATAddresses)
		} else if i := old.indexOf(p.Name); i >= 0 {
			addrs.SNAT = old.Pools[i].SNAT
		}
		next.Pools = append(next.Pools, addrs)
		pools = append(pools, p)
	}

	var orphans netipx.IPSetBuilder
	for addr := range served {
		if !slices.ContainsFunc(pools, func(p *pool.Pool) bool { return p.Contains(addr) }) {
			orphans.Add(addr)
			next.HasOrphans = true
		}
	}
	for _, former := range old.Pools {
		var own netipx.IPSetBuilder
		for _, r := range former.Ranges {
			own.AddRange(netipx.IPRangeFrom(r.First, r.Last))
		}
		own.Intersect(build(&orphans))
		if former.Name == "" { // it takes all that are left, as below
			own.AddSet(build(&orphans))
		}
		orphans.RemoveSet(build(&own))
		next.keep(former, build(&own))
	}
	next.keep(PoolAddrs{}, build(&orphans)) // these are of no pool that is known
	return next
}

func build(b *netipx.IPSetBuilder) *netipx.IPSet {
	set, _ := b.IPSet() // it fails only for an invalid address, which it leaves out
	return set
}

func (s *PoolSet) indexOf(name string) int {
	return slices.IndexFunc(s.Pools, func(p PoolAddrs) bool { return p.Name == name })
}

// keep adds addresses to the pool that they came from.
func (s *PoolSet) keep(former PoolAddrs, addrs *netipx.IPSet) {
	for _, r := range addrs.Ranges() {
		i := s.indexOf(former.Name)
		if i < 0 {
			i = len(s.Pools)
			s.Pools = append(s.Pools, PoolAddrs{Name: former.Name, Instance: former.Instance, SNAT: former.SNAT})
		}
		layer2 := slices.ContainsFunc(former.Ranges, func(old model.Range) bool {
			return old.Layer2 && r.Overlaps(netipx.IPRangeFrom(old.First, old.Last))
		})
		s.Pools[i].Ranges = append(s.Pools[i].Ranges, model.Range{First: r.From(), Last: r.To(), Layer2: layer2})
	}
}

// Join gives each pool's addresses to the first group of the instance that it names, and the rest to the built-in
// group, which comes last. An appliance that is too new to serve the orphans comes after all that do.
func (s *PoolSet) Join(groups []Group, members []Member, self string, lacksOrphans bool) []Group {
	groups = slices.Clone(groups)
	var names []string
	for _, m := range members {
		names = append(names, m.Name)
	}
	// With one group, preemption gains nothing, unless the master lacks the orphans.
	builtIn := model.VRRPGroup{
		ID:             s.ID,
		Version:        3,
		AdvertInterval: s.AdvertInterval,
		Priority:       priority(names, self),
		Preempt:        s.HasOrphans,
		Origin:         builtInOrigin,
	}
	if lacksOrphans {
		builtIn.Priority = lastResortPriority
	}
	for _, p := range s.Pools {
		if i := slices.IndexFunc(groups, func(g Group) bool { return g.Origin == Origin(p.Instance) }); i >= 0 {
			groups[i].Ranges = slices.Concat(groups[i].Ranges, p.Ranges)
			continue
		}
		for _, r := range p.Ranges {
			if i := slices.IndexFunc(p.SNAT, func(a netip.Addr) bool { return a.Is4() == r.First.Is4() }); i >= 0 {
				r.Source = p.SNAT[i]
			}
			builtIn.Ranges = append(builtIn.Ranges, r)
		}
		for _, addr := range p.SNAT {
			if !slices.Contains(builtIn.SNAT, addr) {
				builtIn.SNAT = append(builtIn.SNAT, addr)
			}
		}
	}
	switch {
	case len(builtIn.Ranges) == 0 || s.Known && s.ID == 0:
		return groups
	case !s.Known:
		builtIn.Refusal = "the controller has yet to write the status of a pool, which has the group's id"
	}
	return append(groups, Group{VRRPGroup: builtIn})
}
