package model

import "net/netip"

// A Change carries the whole value of everything that changed.
type Change struct {
	Node *Node
	BGP  *BGP
	// Peers may have any problems: such a one is not started.
	Peers *[]Peer
	// Drained takes the appliance out of service, or puts it back.
	Drained *bool
	// DrainedBackends lists those that get no new flows, in any VIP. Port zero stands for all.
	DrainedBackends *[]netip.AddrPort
	Routes          *[]Route
	VIPs            []VIP
	Removed         []Key
}
