package nexthop

import (
	"net/netip"
	"slices"
)

// source returns the machine's address for packets that leave by link, through next, for to. That is the
// kernel's choice, unless the answers to that would miss the link, or the address may not last.
func (w *Watcher) source(chosen netip.Addr, link Link, next, to netip.Addr) netip.Addr {
	// An address on lo is routed here on purpose. One on another card is answered for there.
	// The search is left out where it can be: kube-proxy may keep every Service's address on one interface.
	onOtherCard := !link.Owns(chosen) && slices.ContainsFunc(w.host.Others, func(other Link) bool {
		return other.Owns(chosen) && (other.SharesSubnetWith == link.Ifindex || next == to && other.MAC != [6]byte{})
	})
	own := w.ownSource(link, next, to)
	switch {
	case own.IsValid() && (w.kinds[chosen] != 0 || onOtherCard && link.Has(next)):
		return own
	case !chosen.IsGlobalUnicast():
		return netip.Addr{}
	case w.kinds[chosen] == floating && slices.ContainsFunc(link.Lost, func(p netip.Prefix) bool { return p.Addr().Is4() == to.Is4() }):
		return netip.Addr{}
	}
	return chosen // floating only on a link where the machine has no address of its own
}

// ownSource returns the most lasting of a link's addresses in the family of to, from the subnet of next if it has one there.
func (w *Watcher) ownSource(link Link, next, to netip.Addr) (found netip.Addr) {
	for _, prefix := range link.Addrs {
		addr := prefix.Addr()
		if addr.Is4() != to.Is4() || !addr.IsGlobalUnicast() || w.kinds[addr] != 0 || slices.Contains(link.Tentative, addr) {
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
