package model

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

// BGP is what applies to every peer. The zero BGP speaks to none.
type BGP struct {
	ASN uint32
	// These three are the appliance's own addresses, unless set.
	RouterID, IPv4NextHop, IPv6NextHop netip.Addr

	Communities []Community
	LocalPref   uint32 // to peers in our own AS
	// DrainDelay is how long a draining appliance asks for traffic to go elsewhere, before it withdraws its routes.
	DrainDelay time.Duration
	Aggregates []Aggregate
}

// An Aggregate is announced to a peer while an address inside it could be.
type Aggregate struct {
	Prefix            netip.Prefix
	SuppressSpecifics bool
	Communities       []Community
	Peers             []netip.Addr // empty for all
}

// RouteOptions is what one VIP asks of the route to its address.
type RouteOptions struct {
	Communities []Community
	Peers       []netip.Addr // empty for all
	// MinHealthy, unless zero, is how many usable backends it takes to want the route. Always wants it with none.
	MinHealthy int
	Always     bool
	// Never keeps the route from every peer.
	Never bool
}

// Narrow adds other's communities, and keeps the peers that both allow. It alters neither's slices.
func (r *RouteOptions) Narrow(other RouteOptions) {
	if len(other.Communities) > 0 {
		both := slices.Concat(r.Communities, other.Communities)
		slices.SortFunc(both, Community.Compare)
		r.Communities = slices.Compact(both)
	}
	r.Never = r.Never || other.Never
	switch {
	case len(r.Peers) == 0:
		r.Peers = other.Peers
	case len(other.Peers) > 0:
		excluded := func(peer netip.Addr) bool { return !slices.Contains(other.Peers, peer) }
		r.Peers = slices.DeleteFunc(slices.Clone(r.Peers), excluded)
		r.Never = r.Never || len(r.Peers) == 0
	}
}

// A Peer is a BGP neighbour. Of several with one address, the first counts.
type Peer struct {
	Session
	// Prepend adds our AS to the path so many more times.
	Prepend int
	// Import lists the ranges within which its routes are used.
	Import []netip.Prefix
	// Origin tells people what it was made from, if not from the file.
	Origin string
	// Refusal, if set, is why it must not be started.
	Refusal string
}

// A Session is all that cannot change without a reset.
type Session struct {
	Addr          netip.Addr
	ASN, LocalASN uint32     // the latter zero for BGP.ASN
	Source        netip.Addr // unset for the kernel's choice
	Multihop      int        // the TTL, or zero for an external peer on the link
	Password      Secret

	HoldTime, KeepaliveTime time.Duration
	RestartTime             time.Duration // zero for no graceful restart
	BFD                     BFD
}

// BFD holds the timers of a session that has it, and is otherwise zero.
type BFD struct {
	TransmitInterval, ReceiveInterval time.Duration
	Multiplier                        int
}

// The defaults of BGP.
const (
	DefaultLocalPref   = 100
	DefaultDrainDelay  = 5 * time.Second
	DefaultHoldTime    = 90 * time.Second
	DefaultRestartTime = 120 * time.Second
)

// DefaultBFD is quick, so that the router's timers decide how soon a failure is noticed.
func DefaultBFD() BFD { return BFD{100 * time.Millisecond, 100 * time.Millisecond, 3} }

// Keepalive returns the KeepaliveTime, or else a third of the HoldTime.
func (s Session) Keepalive() time.Duration {
	return cmp.Or(s.KeepaliveTime, (s.HoldTime / 3).Truncate(time.Second))
}
