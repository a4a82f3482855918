package lab

import (
	"fmt"
	"net/netip"
)

// Addrs is an address in each family.
type Addrs struct {
	V4, V6 netip.Addr
}

// OnLAN returns the n-th addresses of 192.0.2.0/24 and 2001:db8:1::/64.
func OnLAN(n int) Addrs { return addrs("192.0.2.", "2001:db8:1::", n) }

// Outside returns the n-th addresses of 198.51.100.0/24 and 2001:db8:2::/64, beyond the router.
func Outside(n int) Addrs { return addrs("198.51.100.", "2001:db8:2::", n) }

// Rear returns the n-th addresses of 203.0.113.0/24 and 2001:db8:3::/64, for a second network.
func Rear(n int) Addrs { return addrs("203.0.113.", "2001:db8:3::", n) }

func addrs(v4, v6 string, n int) Addrs {
	return ParseAddrs(fmt.Sprint(v4, n), fmt.Sprint(v6, n))
}

// ParseAddrs is for addresses that are known to be right.
func ParseAddrs(v4, v6 string) Addrs { return Addrs{netip.MustParseAddr(v4), netip.MustParseAddr(v6)} }

// Like returns the address in the family of other.
func (a Addrs) Like(other netip.Addr) netip.Addr {
	if other.Is4() {
		return a.V4
	}
	return a.V6
}

// List returns the two, with a comma between them.
func (a Addrs) List() string { return fmt.Sprint(a.V4, ",", a.V6) }

// Both lists the two.
func (a Addrs) Both() []netip.Addr { return []netip.Addr{a.V4, a.V6} }

// Subnet returns the /24 or the /64 of an address.
func Subnet(addr netip.Addr) netip.Prefix {
	if addr.Is4() {
		return netip.PrefixFrom(addr, 24).Masked()
	}
	return netip.PrefixFrom(addr, 64).Masked()
}
