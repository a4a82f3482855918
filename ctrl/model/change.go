package model

// A Change carries the whole value of everything that changed.
type Change struct {
	Node *Node
	BGP  *BGP
	// Peers may have any problems: such a one is not started.
	Peers *[]Peer
	// Drained takes the appliance out of service, or puts it back.
	Drained *bool
	// Drains are merged with the orders that stand. A drained backend gets no new flows, in any VIP.
	Drains Drains
	Routes *[]Route
	// Groups may have any problems: such a one does not run. Of several with one ID on a link, the first counts.
	Groups   *[]VRRPGroup
	FlowSync *FlowSync
	Stage    *Stage
	VIPs     []VIP
	Removed  []Key
}

// Stage is how much of the desired state the changes so far have given.
type Stage int

// The stages.
const (
	Complete Stage = iota
	Partial        // more is about to come, so no role is taken yet
	Stale          // a source has given what it had saved, and may know better once it is reached
)
