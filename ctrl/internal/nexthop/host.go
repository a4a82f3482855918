package nexthop

import (
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath"
)

// Host is the machine's network state. Its slices are never changed.
type Host struct {
	Links  []Link       // the watched interfaces that exist
	Others []Link       // all the rest
	Addrs  []netip.Addr // of all interfaces
	Ports  Ports
	Routes []fastpath.Route
	// Exit is the interface of the default route, for IPv4 or else for IPv6.
	Exit int
}

// A Link is an interface.
type Link struct {
	fastpath.Link
	Name  string
	Up    bool
	Addrs []netip.Prefix // the most lasting first
	// Tentative lists those of them that cannot be used until it is known that no neighbour has them.
	Tentative []netip.Addr
}

// Has reports whether addr is in one of l's subnets.
func (l Link) Has(addr netip.Addr) bool {
	return slices.ContainsFunc(l.Addrs, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func addrOf(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

func prefixOf(n *net.IPNet) netip.Prefix {
	ones, _ := n.Mask.Size()
	return netip.PrefixFrom(addrOf(n.IP), ones)
}

// fickleness counts the signs that an address is not the machine's own for good.
func fickleness(a netlink.Addr) (n int) {
	ones, bits := a.Mask.Size()
	// For IPv6, IFA_F_SECONDARY means temporary.
	for _, sign := range []bool{ones == bits, a.Flags&unix.IFA_F_PERMANENT == 0, a.Flags&(unix.IFA_F_SECONDARY|unix.IFA_F_DEPRECATED|unix.IFA_F_TENTATIVE) != 0} {
		if sign {
			n++
		}
	}
	return n
}

// readHost leaves the routes and the ports to setHost.
func (w *Watcher) readHost() (host Host, err error) {
	addrs, err := w.kernel.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return Host{}, fmt.Errorf("list addresses: %w", err)
	}
	if v6 := slices.IndexFunc(addrs, func(a netlink.Addr) bool { return a.IP.To4() == nil }); v6 >= 0 {
		slices.Reverse(addrs[v6:]) // the kernel lists these newest first
	}
	slices.SortStableFunc(addrs, func(a, b netlink.Addr) int { return fickleness(a) - fickleness(b) })
	byLink, tentative := make(map[int][]netip.Prefix), make(map[int][]netip.Addr)
	for _, a := range addrs {
		host.Addrs = append(host.Addrs, addrOf(a.IP))
		byLink[a.LinkIndex] = append(byLink[a.LinkIndex], prefixOf(a.IPNet))
		if a.Flags&unix.IFA_F_TENTATIVE != 0 {
			tentative[a.LinkIndex] = append(tentative[a.LinkIndex], addrOf(a.IP))
		}
	}
	slices.SortFunc(host.Addrs, netip.Addr.Compare)

	all, err := w.kernel.LinkList()
	if err != nil {
		return Host{}, fmt.Errorf("list interfaces: %w", err)
	}
	for _, found := range all {
		attrs := found.Attrs()
		link := Link{Name: attrs.Name, Up: attrs.RawFlags&unix.IFF_LOWER_UP != 0, Addrs: byLink[attrs.Index], Tentative: tentative[attrs.Index]}
		link.Ifindex, link.MTU = attrs.Index, attrs.MTU
		if copy(link.MAC[:], attrs.HardwareAddr); slices.Contains(w.ifindexes, link.Ifindex) {
			host.Links = append(host.Links, link)
		} else {
			host.Others = append(host.Others, link)
		}
	}
	slices.SortFunc(host.Links, func(a, b Link) int {
		return slices.Index(w.ifindexes, a.Ifindex) - slices.Index(w.ifindexes, b.Ifindex)
	})
	_, err = w.readPorts()
	return host, err
}

// setHost adds the routes and the ports to host, and reports it if it differs.
func (w *Watcher) setHost(host Host) {
	host.Routes, host.Ports = w.resolvedRoutes(), w.ports
	host.Exit = w.exit
	if !reflect.DeepEqual(host, w.host) {
		w.host, w.report.Host = host, &host
	}
}

// No event tells of a change to the ports.
func (w *Watcher) refreshPorts() {
	if changed, _ := w.readPorts(); changed { // after an error, the last reading stands
		w.setHost(w.host)
	}
}
