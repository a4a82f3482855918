package bind

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

const (
	// The kernel removes an address that is not renewed, so none outlasts a process that is killed or frozen.
	lifetime = 3 // seconds
	// The route to an address's subnet yields to any other.
	routeMetric = 1 << 19
)

// IsFloating reports whether a Binder has bound a, in this process or in one that has just ended.
func IsFloating(a netlink.Addr) bool {
	return a.Flags&unix.IFA_F_PERMANENT == 0 && a.PreferedLft == 0 && a.ValidLft <= lifetime
}

// IsSubnetRoute reports whether r is the one that a Binder adds with an address.
func IsSubnetRoute(r netlink.Route) bool { return r.Priority == routeMetric && r.Gw == nil }

// address is deprecated from the start, so that the kernel does not choose it as the source of its own connections.
//
// An IPv4 one is bound without its subnet. Otherwise it could become the subnet's primary
// address, and take all the others with it when it goes.
func address(prefix netip.Prefix) *netlink.Addr {
	if addr := prefix.Addr(); addr.Is4() {
		return &netlink.Addr{IPNet: netipx.AddrIPNet(addr), ValidLft: lifetime}
	}
	return &netlink.Addr{
		IPNet:    netipx.PrefixIPNet(prefix),
		ValidLft: lifetime,
		Flags:    unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE,
	}
}

// route leads to an address's subnet. The kernel's own would get the address's short life at each
// renewal, even if it is also another's.
func route(device netlink.Link, prefix netip.Prefix) *netlink.Route {
	addr := prefix.Addr()
	if prefix.IsSingleIP() || addr.Is6() && addr.IsLinkLocalUnicast() {
		return nil
	}
	r := &netlink.Route{LinkIndex: device.Attrs().Index, Dst: netipx.PrefixIPNet(prefix.Masked()), Priority: routeMetric}
	if addr.Is4() { // with a source, it goes when that does
		r.Scope = netlink.SCOPE_LINK
		r.Src = addr.AsSlice()
	}
	return r
}

func bind(device netlink.Link, prefix netip.Prefix) error {
	if err := netlink.AddrReplace(device, address(prefix)); err != nil {
		return fmt.Errorf("cannot bind %s on %s: %w", prefix, device.Attrs().Name, err)
	}
	if r := route(device, prefix); r != nil {
		_ = netlink.RouteAdd(r) // it is there already, unless this is the first time
	}
	return nil
}

func isBound(addr netip.Addr, present []netlink.Addr) bool {
	return slices.ContainsFunc(present, func(a netlink.Addr) bool {
		return a.IP.Equal(addr.AsSlice()) && IsFloating(a)
	})
}

// unbind leaves alone an address that somebody else has made their own.
func unbind(device netlink.Link, prefix netip.Prefix, present []netlink.Addr) {
	for _, a := range present {
		if a.IP.Equal(prefix.Addr().AsSlice()) && IsFloating(a) {
			_ = netlink.AddrDel(device, &netlink.Addr{IPNet: a.IPNet}) // or else it expires
		}
	}
	if r := route(device, prefix); r != nil {
		_ = netlink.RouteDel(r) // or else it stays, and is still true
	}
}

// checkFree refuses an address that somebody else has bound.
func checkFree(device netlink.Link, addr netip.Addr, present []netlink.Addr) error {
	for _, a := range present {
		if a.IP.Equal(addr.AsSlice()) && !IsFloating(a) {
			return fmt.Errorf("%s is on %s already, and so answers whoever is master; "+
				"remove it: ip address del %s dev %[2]s", addr, device.Attrs().Name, a.IPNet)
		}
	}
	return nil
}
