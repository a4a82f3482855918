package groups

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

// Holdings is what the pools ask of VRRP. It never changes.
type Holdings struct {
	// Known is whether the controller has ever told the built-in group's settings. An ID of zero then turns it off.
	Known          bool
	ID             int
	AdvertInterval time.Duration
	Pools          []Holding
	// Strays is whether a Service's address has outlasted its place in a pool.
	Strays bool
}

// A Holding is the addresses of one pool.
type Holding struct {
	Name     string
	Instance string // the KeepalivedInstance that it names
	Ranges   []model.Range
	SNAT     []netip.Addr
}

func (h Holding) has(addr netip.Addr) bool {
	return slices.ContainsFunc(h.Ranges, func(r model.Range) bool { return r.First.Compare(addr) <= 0 && addr.Compare(r.Last) <= 0 })
}

// Hold reads the pools. An address that is served stays with its group and its source addresses, even once its pool is gone.
func Hold(old Holdings, objects []*v1alpha1.AddressPool, served iter.Seq[netip.Addr]) Holdings {
	next := Holdings{Known: old.Known, ID: old.ID, AdvertInterval: old.AdvertInterval}
	var pools []*pool.Pool
	for _, object := range slices.SortedFunc(slices.Values(objects), func(a, b *v1alpha1.AddressPool) int { return cmp.Compare(a.Name, b.Name) }) {
		p := pool.Parse(object)
		h := Holding{Name: p.Name, Instance: p.Instance, Ranges: p.Ranges()}
		if told := object.Status.VRRP; told != nil {
			next.Known, next.ID, h.SNAT = true, int(told.ID), v1alpha1.Addrs(told.SNATAddresses)
			next.AdvertInterval, _ = model.ParseDuration(string(told.AdvertInterval)) // or else the model refuses it
		} else if i := slices.IndexFunc(old.Pools, func(h Holding) bool { return h.Name == p.Name }); i >= 0 {
			h.SNAT = old.Pools[i].SNAT
		}
		next.Pools, pools = append(next.Pools, h), append(pools, p)
	}

	var strays []netip.Addr
	for addr := range served {
		if !slices.ContainsFunc(pools, func(p *pool.Pool) bool { return p.Contains(addr) }) {
			strays, next.Strays = append(strays, addr), true
		}
	}
	slices.SortFunc(strays, netip.Addr.Compare)
	for _, addr := range slices.Compact(strays) {
		var former Holding
		if i := slices.IndexFunc(old.Pools, func(h Holding) bool { return h.has(addr) }); i >= 0 {
			former = old.Pools[i]
		}
		i := slices.IndexFunc(next.Pools, func(h Holding) bool { return h.Name == former.Name })
		if i < 0 {
			i, next.Pools = len(next.Pools), append(next.Pools, Holding{Name: former.Name, Instance: former.Instance, SNAT: former.SNAT})
		}
		next.Pools[i].Ranges = append(next.Pools[i].Ranges, model.Range{First: addr, Last: addr})
	}
	return next
}

// Join gives each pool's addresses to the first group of the instance that it names, and the rest to the built-in group, which comes last.
func (h Holdings) Join(groups []Group, members []Member, self string) []Group {
	groups = slices.Clone(groups)
	var names []string
	for _, m := range members {
		names = append(names, m.Name)
	}
	// It does not preempt: with one group, a second move gains nothing.
	builtIn := model.VRRPGroup{ID: h.ID, Version: 3, AdvertInterval: h.AdvertInterval, Priority: priority(names, self), Origin: BuiltIn}
	for _, p := range h.Pools {
		if i := slices.IndexFunc(groups, func(g Group) bool { return g.Origin == Origin(p.Instance) }); i >= 0 {
			groups[i].Ranges = slices.Concat(groups[i].Ranges, p.Ranges)
			continue
		}
		builtIn.Ranges = append(builtIn.Ranges, p.Ranges...)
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
