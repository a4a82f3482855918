// Package advertise says which addresses the appliance draws traffic for: by ARP and NDP, by giving them to the
// kernel, or by BGP. Weir announces only what it can forward. The package is given the time, and returns whole
// states for others to act on. It does no I/O, and does not know why a backend or an election is as it is.
package advertise

import (
	"net/netip"

	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/internal/ha"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
)

// A View is the rest of the appliance, as far as announcements depend on it.
type View struct {
	VIPs  *catalog.Catalog
	Host  nexthop.Host
	Roles ha.Roles
	// SNAT lists the source addresses that are the fast path's alone.
	SNAT        []netip.Addr
	HasBGPPeers bool
	Faulty      bool // some traffic would be lost
	Joined      bool // the appliance has had its peers' flows
}
