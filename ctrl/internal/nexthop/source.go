package nexthop

import (
	"net/netip"
	"slices"
)

// source returns the machine's address for packets to a destination that leave by link, through next. That is the
// one that the kernel has chosen, unless answers to that would miss the link, or the address may not last.
func (w *Watcher) source(chosen netip.Addr, link Link, next, to netip.Addr) netip.Addr {
	own := w.ownSource(link, next, to)
	inFamily := func(p netip.Prefix) bool { return p.Addr().Is4() == to.Is4() }
	switch {
	case own.IsValid() && w.kinds[chosen] != lasting:
		return own
	case own.IsValid() && link.Has(next) && w.onOtherCard(chosen, link, next == to):
		return own
	case !chosen.IsGlobalUnicast():
		return netip.Addr{}
	case w.kinds[chosen] == floating && slices.ContainsFunc(link.Lost, inFamily): // the link's own may come back
		return netip.Addr{}
	}
	return chosen // floating only on a link where the machine has no address of its own
}

// onOtherCard reports whether answers to addr would arrive on another interface than link, which answers ARP or
// NDP for it. An address on lo does not count, since it is routed here on purpose.
func (w *Watcher) onOtherCard(addr netip.Addr, link Link, fromNeighbour bool) bool {
	if link.Owns(addr) { // this spares the search: kube-proxy may keep every Service's address on one interface
		return false
	}
	return slices.ContainsFunc(w.host.Others, func(other Link) bool {
		isCard := other.MAC != [6]byte{}
		return other.Owns(addr) && (other.SharesSubnetWith == link.Ifindex || fromNeighbour && isCard)
	})
}

// ownSource returns the most lasting of a link's addresses in the family of to, from the subnet of next
// if it has one there.
func (w *Watcher) ownSource(link Link, next, to netip.Addr) (found netip.Addr) {
	for _, prefix := range link.Addrs {
		addr := prefix.Addr()
		usable := addr.IsGlobalUnicast() && w.kinds[addr] == lasting && !slices.Contains(link.Tentative, addr)
		if !usable || addr.Is4() != to.Is4() {
			continue
		}
		if prefix.Contains(next) {
			return addr
		}
		// A neighbour in another subnet has no route to it.
		if next != to && !found.IsValid() {
			found = addr
		}
	}
	return found
}
