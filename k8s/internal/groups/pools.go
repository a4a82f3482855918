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

// PoolSet is what the pools ask of VRRP. It never changes.
type PoolSet struct {
	// Known is whether the controller has ever told the built-in group's settings. An ID of zero then turns it off.
	Known          bool
	ID             int
	AdvertInterval time.Duration
	Pools          []PoolAddrs
	// HasOrphans is whether a Service's address has outlasted its place in a pool.
	HasOrphans bool
}

// A PoolAddrs is the addresses of one pool.
type PoolAddrs struct {
	Name     string
	Instance string // the KeepalivedInstance that it names
	Ranges   []model.Range
	SNAT     []netip.Addr
}

// ReadPools reads the pools. An address that is served stays with its group and its source addresses, even once its pool is gone.
func ReadPools(old PoolSet, objects []*v1alpha1.AddressPool, served iter.Seq[netip.Addr]) PoolSet {
	next := PoolSet{Known: old.Known, ID: old.ID, AdvertInterval: old.AdvertInterval}
	var pools []*pool.Pool
	for _, object := range slices.SortedFunc(slices.Values(objects), func(a, b *v1alpha1.AddressPool) int { return cmp.Compare(a.Name, b.Name) }) {
		p := pool.Parse(object)
		h := PoolAddrs{Name: p.Name, Instance: p.Instance, Ranges: p.Ranges()}
		if told := object.Status.VRRP; told != nil {
			next.Known, next.ID, h.SNAT = true, int(told.ID), v1alpha1.Addrs(told.SNATAddresses)
			next.AdvertInterval, _ = model.ParseDuration(string(told.AdvertInterval)) // or else the model refuses it
		} else if i := slices.IndexFunc(old.Pools, func(h PoolAddrs) bool { return h.Name == p.Name }); i >= 0 {
			h.SNAT = old.Pools[i].SNAT
		}
		next.Pools, pools = append(next.Pools, h), append(pools, p)
	}

	var all netipx.IPSetBuilder
	for addr := range served {
		if !slices.ContainsFunc(pools, func(p *pool.Pool) bool { return p.Contains(addr) }) {
			all.Add(addr)
		}
	}
	strays, _ := all.IPSet() // the addresses are valid
	next.HasOrphans = len(strays.Ranges()) > 0
	for _, former := range append(slices.Clip(old.Pools), PoolAddrs{}) {
		var own netipx.IPSetBuilder
		for _, r := range former.Ranges {
			own.AddRange(netipx.IPRangeFrom(r.First, r.Last))
		}
		if own.Intersect(strays); former.Name == "" { // of no pool that is known
			own.AddSet(strays)
		}
		found, _ := own.IPSet()
		all.RemoveSet(found)
		strays, _ = all.IPSet()
		next.keep(former, found)
	}
	return next
}

// keep adds addresses to the pool that they came from.
func (h *PoolSet) keep(former PoolAddrs, addrs *netipx.IPSet) {
	for _, r := range addrs.Ranges() {
		i := slices.IndexFunc(h.Pools, func(p PoolAddrs) bool { return p.Name == former.Name })
		if i < 0 {
			i, h.Pools = len(h.Pools), append(h.Pools, PoolAddrs{Name: former.Name, Instance: former.Instance, SNAT: former.SNAT})
		}
		layer2 := slices.ContainsFunc(former.Ranges, func(old model.Range) bool {
			return old.Layer2 && r.Overlaps(netipx.IPRangeFrom(old.First, old.Last))
		})
		h.Pools[i].Ranges = append(h.Pools[i].Ranges, model.Range{First: r.From(), Last: r.To(), Layer2: layer2})
	}
}

// Join gives each pool's addresses to the first group of the instance that it names, and the rest to the built-in group, which comes last.
// An appliance that is too new to serve the strays stands behind all that do.
func (h *PoolSet) Join(groups []Group, members []Member, self string, lacksOrphans bool) []Group {
	groups = slices.Clone(groups)
	var names []string
	for _, m := range members {
		names = append(names, m.Name)
	}
	// With one group, a second move gains nothing, unless the master is such a one.
	builtIn := model.VRRPGroup{ID: h.ID, Version: 3, AdvertInterval: h.AdvertInterval, Priority: priority(names, self), Preempt: h.HasOrphans, Origin: BuiltIn}
	if lacksOrphans {
		builtIn.Priority = 2
	}
	for _, p := range h.Pools {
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
	case len(builtIn.Ranges) == 0 || h.Known && h.ID == 0:
		return groups
	case !h.Known:
		builtIn.Refusal = "the controller has yet to write the status of a pool, which has the group's id"
	}
	return append(groups, Group{VRRPGroup: builtIn})
}
