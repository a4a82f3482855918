package ipam

import (
	"net/netip"
	"slices"
)

// A family indexes a pair.
type family int

const (
	ipv4 family = iota
	ipv6
)

func (f family) String() string { return [...]string{"IPv4", "IPv6"}[f] }

func (f family) other() family { return 1 - f }

func familyOf(addr netip.Addr) family {
	if addr.Is4() {
		return ipv4
	}
	return ipv6
}

// A pair has an address, or none, in each family.
type pair [2]netip.Addr

func (p pair) empty() bool { return p == pair{} }

func (p pair) list() []netip.Addr {
	return slices.DeleteFunc(p[:], func(a netip.Addr) bool { return !a.IsValid() })
}
