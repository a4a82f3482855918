package model

// A Change carries the whole value of everything that changed.
type Change struct {
	Node *Node
	BGP  *BGP
	// Peers may have any problems: such a one is not started.
	Peers *[]Peer
	// Drained takes the appliance out of service, or puts it back.
	Drained *bool
	Routes  *[]Route
	VIPs    []VIP
	Removed []Key
}
