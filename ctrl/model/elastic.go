package model

import (
	"net/netip"
	"slices"
)

// An ElasticIP is an address with rules. It is served as VIPs.
type ElasticIP struct {
	Addr netip.Addr
	// Floating, if valid, gets all that comes to Addr, and all that it sends out comes from there.
	Floating netip.Addr
	// Forwards have Addr in their Keys. The fields below apply to them too.
	Forwards   []VIP
	Egress     Egress
	FlowPolicy *FlowPolicy
	VRRPGroup  int
	Route      RouteOptions
	Origin     string
}

// Egress says whose flows to the outside come from an elastic address.
type Egress struct {
	// On is true even while there are no Sources, as when a selector finds no pod.
	On           bool
	Sources      []netip.Prefix
	Destinations []netip.Prefix // empty for all
}

// The limits of elastic addresses.
const (
	maxElasticIPs         = 2048
	MaxEgressSources      = 16384 // of one
	maxEgressDestinations = 256
)

// VIPs returns first the VIP that has the address as a whole, and then the forwards.
func (e ElasticIP) VIPs() []VIP {
	whole := VIP{
		Key:         Key{Addr: netip.AddrPortFrom(e.Addr, 0), Protocol: All},
		Mode:        FullNAT,
		Egress:      e.Egress,
		HealthCheck: HealthCheck{Type: ProbeNone},
	}
	if e.Floating.IsValid() {
		whole.Backends = []Backend{{Addr: netip.AddrPortFrom(e.Floating, 0), Weight: 1}}
	}
	if whole.HasEgress() {
		whole.Mode = NAT
	}
	list := append([]VIP{whole}, e.Forwards...)
	for i := range list {
		v := &list[i]
		v.FlowPolicy = e.FlowPolicy
		v.VRRPGroup = e.VRRPGroup
		v.Route = e.Route
		v.Origin = e.Origin
	}
	return list
}

// IsElastic reports whether k is that of an elastic address as a whole.
func (k Key) IsElastic() bool { return k.Protocol == All && k.Addr.Port() == 0 && k.LastPort == 0 }

// IsFloating reports whether v is a floating address, whose one backend is its target.
func (v *VIP) IsFloating() bool { return v.IsElastic() && len(v.Backends) > 0 }

// HasEgress reports whether flows may leave from v's address.
func (v *VIP) HasEgress() bool { return v.IsFloating() || v.Egress.On }

// Overlaps reports whether e and other have a destination in common, so that they cannot share a source.
// Of two destinations that are only nested, the narrower wins.
func (e Egress) Overlaps(other Egress) bool {
	theirs := other.destinations()
	for p := range e.destinations() {
		if theirs[p] {
			return true
		}
	}
	return false
}

// destinations returns them as a set, in which the zero prefix stands for all addresses.
func (e Egress) destinations() map[netip.Prefix]bool {
	set := make(map[netip.Prefix]bool)
	if len(e.Destinations) == 0 {
		set[netip.Prefix{}] = true
	}
	for _, p := range e.Destinations {
		if p.Bits() == 0 {
			p = netip.Prefix{}
		}
		set[p] = true
	}
	return set
}

// ConflictsWith reports whether v, an elastic address as a whole, leaves no room for a VIP of another source.
func (v *VIP) ConflictsWith(other *VIP) bool {
	switch {
	case v.Addr.Addr() == other.Addr.Addr():
		return true
	case v.IsFloating() && other.IsFloating():
		return v.Backends[0].Addr == other.Backends[0].Addr
	case !v.Egress.On || !other.Egress.On || !v.Egress.Overlaps(other.Egress):
		return false
	}
	sources := make(map[netip.Prefix]bool)
	for _, p := range v.Egress.Sources {
		sources[p] = true
	}
	return slices.ContainsFunc(other.Egress.Sources, func(p netip.Prefix) bool { return sources[p] })
}
