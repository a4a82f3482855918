package fastpath

import (
	"net/netip"
	"time"
)

// An Update replaces whole values. What it does not mention stays as it is.
type Update struct {
	Services []Service
	Removed  []Key
	Host     *Host
	// Neighbours, unless nil, is all the hosts on a link to which flows may leave. See Unresolved.
	Neighbours map[netip.Addr]Hop
	// Peers, unless nil, is all the appliances on a link that serve the same VIPs.
	Peers []Peer
}

// A Peer is another appliance.
type Peer struct {
	MAC   [6]byte
	Addrs []netip.Addr
}

// A Key is what clients connect to.
type Key struct {
	Addr netip.AddrPort
	// Protocol is the IP protocol number of TCP or UDP. With it and the port zero, a Service has all that no other has of
	// the address. Its Mode is then NAT, and it has either Egress, or one Backend to which the address floats, or neither.
	Protocol uint8
	// LastPort, unless zero, ends a range that begins at Addr's port. A single port wins over a range, and a range over a wider one.
	LastPort uint16
}

// Mode is how packets reach a backend.
type Mode uint8

// The modes.
const (
	FullNAT Mode = iota // rewrite source and destination
	DSR                 // rewrite only the MAC addresses
	NAT                 // rewrite the destination, and the source only if replies would pass by
	IPIP                // put the packet inside an IP packet
	GRE                 // the same, with a GRE header
)

// A probe that is sent to a VIP has ProbeMark as its IPv4 id or its IPv6 flow label, and ProbeHops
// as its hop limit. If a backend routes it back, it is dropped, so that no other answers for that one.
const (
	ProbeMark = 0x5765
	ProbeHops = 8
)

// A Service spreads the flows to one Key over backends.
type Service struct {
	Key
	Mode       Mode
	MaglevSize int // a prime; zero follows the number of backends
	Limit      Limit
	// LeastConnections gives a new flow to the backend with the fewest for its weight.
	LeastConnections bool
	// MaxConnections, unless zero, refuses new flows while so many are established.
	MaxConnections int
	// RefusedShare is the part of new flows, from 0 to 1, that is treated as if there were no backend.
	RefusedShare float64
	// These count whole seconds. Zero keeps the default.
	IdleTimeout, HalfClosedTimeout time.Duration
	// Affinity, unless zero, sends a client to the backend that it last had within this time.
	Affinity time.Duration
	// SourceRanges, unless empty, lists the only clients that may start flows.
	SourceRanges []netip.Prefix
	Backends     []Backend
	// Waiting says that a way to the Backends is expected soon. While none is usable, clients
	// are then not refused, and so try again.
	Waiting bool
	Egress  Egress
	Guard   *Guard
}

// A Limit caps the SYNs of each source. The zero Limit allows all.
type Limit struct {
	Scope     string // services with equal limits, scope included, share their buckets
	PerSecond int
	Burst     int
}

// A Backend keeps its flows for as long as its Service lists its Addr. A range that
// overlaps one which the same Update removes is the same Service.
type Backend struct {
	Addr     netip.AddrPort // with port zero for the one that the client asks for
	Weight   int
	Usable   bool // takes new flows
	Draining bool // if it is not Usable, it keeps its UDP flows as well as its TCP flows
	Hop      Hop
	OnLink   bool     // the Hop is the backend itself, and no router
	Sources  []Source // FullNAT needs at least one for the backend to be Usable
	// TunnelSource is needed under IPIP and GRE, in the family of Addr. Each flow comes from one of its addresses.
	TunnelSource netip.Prefix
}

// A Source is an address from which translated flows come.
type Source struct {
	Addr   netip.Addr
	Shared bool // with the host, so only Host.Ports may be used
}

// A Hop is a neighbour on one of the Forwarder's interfaces. The zero Hop leads nowhere.
type Hop struct {
	Ifindex int
	MAC     [6]byte
}

// Host is what the fast path needs to know of the machine around it.
type Host struct {
	Links  []Link       // in the order of Config.Interfaces
	Addrs  []netip.Addr // the kernel's: of these, only services' ports are taken
	Away   []netip.Addr // the kernel's until a moment ago: their flows stay, since they may be back
	Ports  []uint16     // those that the kernel will not use on Addrs, in order
	SNAT   []netip.Addr // source addresses that are the fast path's alone
	Routes []Route      // of the main table
	// Floating addresses move among peers, as VIPs or as the kernel's. Their flows stay wherever they are just now.
	Floating []netip.Addr
	// Rules choose among that and the other Tables. Without any, all packets follow the main one.
	Rules  []RouteRule
	Tables map[int][]Route
	// TunnelSources lists what the backends' TunnelSource may be, besides Addrs. Flows from other addresses end.
	TunnelSources []netip.Prefix
	// TunnelMTU, unless zero, is the longest outer packet, where a link would carry more.
	TunnelMTU int
}

// A Link is the changing state of one of the Forwarder's interfaces.
type Link struct {
	Ifindex int
	MAC     [6]byte
	MTU     int
}

// A Route leads replies to clients. If it has no gateways, or no route matches,
// they go to the neighbour that the client's packets come from.
type Route struct {
	Prefix   netip.Prefix
	Gateways []Hop
	// Near, unless zero, is an interface whose other hosts reach the prefix without passing here.
	Near int
	// Throw leaves the prefix to the next rule.
	Throw bool
}

// MainTable is the number of Host.Routes.
const MainTable = 254

// A RouteRule is one line of "ip rule".
type RouteRule struct {
	// From and To are valid, and in the rule's family. Of the other selectors, a zero one matches all.
	From, To           netip.Prefix
	Protocol           uint8
	FromPorts, ToPorts PortRange
	Invert             bool

	Action  RuleAction
	Table   int // to look up
	MinBits int // the shortest prefix that counts there
	Skip    int // how many rules a Jump passes over
}

// A RuleAction is what a RouteRule does with the packets that it matches.
type RuleAction uint8

// The actions.
const (
	Lookup RuleAction = iota
	Jump
	Reject
)
