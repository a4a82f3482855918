package ipam

import (
	"fmt"
	"net/netip"
	"slices"
)

// No appliance knows the mask of a second subnet on its link. A pool's CIDR may be all of that subnet, whose ends
// nobody can reach, or only a part. So its ends are chosen last, and a pin on one is granted with a remark.

// subnetEndedBy returns the CIDR, if any, that may be a second subnet and whose first or last address is addr.
func (l *Ledger) subnetEndedBy(addr netip.Addr) netip.Prefix {
	if slices.ContainsFunc(l.probes.Links, func(link netip.Prefix) bool { return link.Contains(addr) }) {
		return netip.Prefix{}
	}
	for _, from := range l.pools {
		cidr := from.EndedBy(addr)
		if cidr.IsValid() && (from.Layer2 || l.probes.Unrouted) {
			return cidr
		}
	}
	return netip.Prefix{}
}

// remarkOnEnd is a sentence on an address that may be a subnet's own or its broadcast address, or nothing.
func (l *Ledger) remarkOnEnd(addr netip.Addr) string {
	cidr := l.subnetEndedBy(addr)
	if !cidr.IsValid() {
		return ""
	}
	return fmt.Sprintf(" %s is the first or last address of %s. "+
		"If that is a subnet on the link, nobody can reach it: pin another.", addr, cidr)
}
