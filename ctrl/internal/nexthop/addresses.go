package nexthop

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/ctrl/internal/bind"
)

// Network managers take addresses and routes away, and put them back, within this time: a DHCP client
// may have to wait half a minute for a switch's port. Until then, the flows that need them stay.
const lostLimit = time.Minute

// A lostAddr is an address that the machine had a moment ago.
type lostAddr struct {
	prefix netip.Prefix
	link   int // its place in Host.Links, or -1
	since  time.Time
}

// An addressKind says whether an address makes a good source, or why not.
type addressKind uint8

const (
	lasting   addressKind = iota
	floating              // it moves with a VRRP group
	temporary             // IPv6 replaces it every day
)

// instability counts the signs that an address is not the machine's own for good.
func instability(a netlink.Addr) (n int) {
	if prefixOf(a.IPNet).IsSingleIP() {
		n++
	}
	if a.Flags&unix.IFA_F_PERMANENT == 0 {
		n++
	}
	// For IPv6, IFA_F_SECONDARY means temporary.
	if a.Flags&(unix.IFA_F_SECONDARY|unix.IFA_F_DEPRECATED|unix.IFA_F_TENTATIVE) != 0 {
		n++
	}
	return n
}

// readAddresses gives the machine's addresses to host and its links.
func (w *Watcher) readAddresses(host *Host) error {
	addrs, err := w.kernel.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return fmt.Errorf("list addresses: %w", err)
	}
	if v6 := slices.IndexFunc(addrs, func(a netlink.Addr) bool { return a.IP.To4() == nil }); v6 >= 0 {
		slices.Reverse(addrs[v6:]) // the kernel lists these newest first
	}
	slices.SortStableFunc(addrs, func(a, b netlink.Addr) int { return instability(a) - instability(b) })

	links := host.byIndex()
	w.kinds = make(map[netip.Addr]addressKind)
	for _, a := range addrs {
		addr := addrOf(a.IP)
		link := links[a.LinkIndex]
		host.Addrs = append(host.Addrs, addr)
		if bind.IsFloating(a) {
			w.kinds[addr] = floating
			continue
		}
		if addr.Is6() && a.Flags&unix.IFA_F_TEMPORARY != 0 {
			w.kinds[addr] = temporary
		}
		if link == nil { // it is newer than the list of links, and an event will tell of it
			continue
		}
		link.Addrs = append(link.Addrs, prefixOf(a.IPNet))
		if a.Flags&unix.IFA_F_TENTATIVE != 0 {
			link.Tentative = append(link.Tentative, addr)
		}
	}
	slices.SortFunc(host.Addrs, netip.Addr.Compare)
	w.noteLostAddrs(host)
	return nil
}

func (h *Host) byIndex() map[int]*Link {
	links := make(map[int]*Link)
	for _, list := range [][]Link{h.Links, h.Others} {
		for i := range list {
			links[list[i].Ifindex] = &list[i]
		}
	}
	return links
}

// noteLostAddrs finds the addresses that the last Host had, and host lacks.
func (w *Watcher) noteLostAddrs(host *Host) {
	for i, link := range slices.Concat(w.host.Links, w.host.Others) {
		if i >= len(host.Links) {
			i = -1
		}
		for _, prefix := range link.Addrs {
			if prefix.Addr().IsGlobalUnicast() {
				w.lost[prefix.Addr()] = lostAddr{prefix, i, time.Now()}
			}
		}
	}
	for _, addr := range host.Addrs {
		delete(w.lost, addr)
	}
	host.Lost = slices.SortedFunc(maps.Keys(w.lost), netip.Addr.Compare)
	for _, addr := range host.Lost {
		if a := w.lost[addr]; a.link >= 0 {
			host.Links[a.link].Lost = append(host.Links[a.link].Lost, a.prefix)
		}
	}
}

// forgetLostAddrs gives up on the addresses that have been away for too long, and reports whether there were any.
func (w *Watcher) forgetLostAddrs(now time.Time) bool {
	before := len(w.lost)
	maps.DeleteFunc(w.lost, func(_ netip.Addr, a lostAddr) bool { return now.Sub(a.since) > lostLimit })
	return len(w.lost) < before
}

// noteFloatingSubnets finds the subnets of floating addresses by their routes, since a floating IPv4
// address is bound without one.
func (h *Host) noteFloatingSubnets(main []netlink.Route) {
	h.Links = slices.Clone(h.Links)
	h.Others = slices.Clone(h.Others)
	links := h.byIndex()
	for _, link := range links {
		link.Floating = nil
	}
	for _, r := range main {
		if link := links[r.LinkIndex]; link != nil && bind.IsSubnetRoute(r) {
			link.Floating = append(link.Floating, prefixOf(r.Dst))
		}
	}
}
