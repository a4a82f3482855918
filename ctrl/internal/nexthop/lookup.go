package nexthop

import (
	"net/netip"
	"slices"
)

// OnLink reports whether addr is in a subnet of a watched interface.
func (h Host) OnLink(addr netip.Addr) bool {
	return slices.ContainsFunc(h.Links, func(l Link) bool { return l.Has(addr) })
}

// Link returns the watched interface with an index, or the zero Link.
func (h Host) Link(ifindex int) Link {
	for _, link := range h.Links {
		if link.Ifindex == ifindex {
			return link
		}
	}
	return Link{}
}

// InOneSubnet reports whether one of l's subnets has both addresses.
func (l Link) InOneSubnet(a, b netip.Addr) bool {
	return slices.ContainsFunc(l.Subnets(), func(p netip.Prefix) bool { return p.Contains(a) && p.Contains(b) })
}
