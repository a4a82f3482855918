// Package placement works out where VRRP groups lie on the machine's interfaces, what their adverts list, and
// which group each VIP's address follows. It is pure, and does not know who is master.
package placement

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"go4.org/netipx"

	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// An Input is all that a Layout depends on.
type Input struct {
	Groups []model.VRRPGroup
	Host   nexthop.Host
	VIPs   *catalog.Catalog
	// Bound holds those of the host's addresses that the appliance has itself given to the kernel.
	Bound map[netip.Addr]bool
	// HasBGPPeers says that BGP could announce an address which is on no link.
	HasBGPPeers bool
}

// A Layout is the groups as they lie on this machine. It never changes. The zero Layout has no groups.
type Layout struct {
	Groups []*Group
	// SNAT lists the source addresses of the groups in which this appliance takes part.
	SNAT []netip.Addr
	// Floating holds the addresses that move with groups which list some. Those that are true may be
	// the source of new flows. The others may have been.
	Floating map[netip.Addr]bool

	listed  map[netip.Addr]*Group // by the addresses that they list
	choices map[netip.Addr]int    // the VIPs' addresses that name a group, or model.NoVRRPGroup

	secondSubnets netipx.IPSet
	layer2        netipx.IPSet // the ranges that their pools declare to be on a link
}

// Place returns the Layout for an Input.
func Place(in Input) *Layout {
	l := &Layout{listed: make(map[netip.Addr]*Group), choices: choices(in.VIPs)}
	specs := withChoices(in.Groups, l.choices)
	pools := in.Groups
	if !in.HasBGPPeers {
		specs = allLayer2(specs)
		pools = allLayer2(pools)
	}
	l.Groups = placeAll(specs, in.Host)
	l.adoptFileAddrs(in)
	l.Floating = floatingAddrs(l.Groups, in.VIPs)
	l.secondSubnets = *offLink(layer2Ranges(pools...), in.Host)
	l.layer2 = *layer2Ranges(in.Groups...)

	for _, g := range slices.Backward(l.Groups) { // so that the first to list an address has it
		for _, addr := range g.AllAddrs() {
			l.listed[addr] = g
		}
		if g.Priority != 0 {
			l.SNAT = append(l.SNAT, g.SNAT...)
		}
	}
	return l
}

// SameGroups reports whether two layouts have the same groups, with the same addresses following them.
func (l *Layout) SameGroups(other *Layout) bool {
	return reflect.DeepEqual(l.Groups, other.Groups) &&
		maps.Equal(l.choices, other.choices) &&
		maps.Equal(l.Floating, other.Floating)
}

// DependsOn reports whether the groups may be placed differently with a VIP than without.
func (l *Layout) DependsOn(v model.VIP) bool {
	return v.Origin == "" || v.VRRPGroup != 0 || l.Lists(v.Addr.Addr())
}

// Lists reports whether a group has addr among its virtual or source addresses.
func (l *Layout) Lists(addr netip.Addr) bool { return l.listed[addr] != nil }

// GroupOf returns the group that a VIP's address follows, or nil.
func (l *Layout) GroupOf(addr netip.Addr) *Group {
	chosen := l.choices[addr]
	if chosen == model.NoVRRPGroup {
		return nil
	}
	if g := l.listed[addr]; g != nil && chosen == 0 {
		return g
	}
	for _, g := range l.Groups {
		if (chosen == 0 || chosen == g.ID) && g.vips.Contains(addr) {
			return g
		}
	}
	if chosen != 0 { // the group is missing, so nobody is its master
		return &Group{VRRPGroup: model.VRRPGroup{ID: chosen}}
	}
	return nil
}
