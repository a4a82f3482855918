package nexthop

import (
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
)

// Two cards on one subnet reach the same neighbours. The kernel routes by
// whichever came up first, so its routes through either count for the watched one.

func (w *Watcher) findSharedSubnets(host *Host) {
	for i := range host.Others {
		other := &host.Others[i]
		for j := range host.Links {
			link := &host.Links[j]
			for _, own := range link.Addrs {
				if !other.isOn(own) {
					continue
				}
				other.SharesSubnetWith = link.Ifindex
				if own.Addr().Is4() && !link.RPFiltered {
					link.RPFiltered = w.filters(host, link.Name, own)
				}
			}
		}
	}
}

func (l Link) isOn(subnet netip.Prefix) bool {
	if subnet.IsSingleIP() || !subnet.Addr().IsGlobalUnicast() {
		return false
	}
	return slices.ContainsFunc(l.Addrs, func(p netip.Prefix) bool { return p.Masked() == subnet.Masked() })
}

// filters asks the kernel whether it would refuse a neighbour's packet for one of a link's addresses.
func (w *Watcher) filters(host *Host, link string, own netip.Prefix) bool {
	neighbour := own.Masked().Addr().Next()
	for slices.Contains(host.Addrs, neighbour) {
		neighbour = neighbour.Next()
	}
	arriving := &netlink.RouteGetOptions{Iif: link, SrcAddr: neighbour.AsSlice()}
	_, err := w.kernel.RouteGetWithOptions(own.Addr().AsSlice(), arriving)
	return err != nil
}

// linkFor returns the watched link by which to reach what the kernel takes for a neighbour on an interface.
func (h *Host) linkFor(ifindex int, neighbour netip.Addr) (Link, bool) {
	if link, ok := h.watched(ifindex); ok {
		return link, true
	}
	link, ok := h.watched(h.other(ifindex).SharesSubnetWith)
	return link, ok && !link.RPFiltered && link.Has(neighbour)
}

// other returns the zero Link for an interface that is not known yet.
func (h *Host) other(ifindex int) Link {
	for _, link := range h.Others {
		if link.Ifindex == ifindex {
			return link
		}
	}
	return Link{}
}
