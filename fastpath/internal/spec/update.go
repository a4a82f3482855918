// Package spec holds the plain values by which the control plane tells the fast path what to serve.
// It has no behaviour and no state.
package spec

import "net/netip"

// The limits of the fast path.
const (
	MaxInterfaces = 16
	MaxMTU        = 16000
)

// A health check that is sent to a VIP has ProbeMark as its IPv4 id or its IPv6 flow label, and ProbeHops
// as its hop limit. If a backend routes it back, it is dropped, so that no other backend answers for that one.
const (
	ProbeMark = 0x5765
	ProbeHops = 8
)

// An Update replaces whole values. What it does not mention stays as it is.
type Update struct {
	Services []Service
	Removed  []Key
	Host     *Host
	// Neighbours, unless nil, is all the hosts on a link to which egress flows may go.
	Neighbours map[netip.Addr]Hop
	// Peers, unless nil, is all the appliances on a link that serve the same VIPs.
	Peers []Peer
}

// A Peer is another appliance.
type Peer struct {
	MAC   [6]byte
	Addrs []netip.Addr
}

// A Hop is a neighbour on one of the interfaces. The zero Hop leads nowhere.
type Hop struct {
	Ifindex int
	MAC     [6]byte
}
