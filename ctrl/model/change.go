package model

// A Change carries the whole value of everything that changed.
type Change struct {
	Node    *Node
	Routes  *[]Route
	VIPs    []VIP
	Removed []Key
}
