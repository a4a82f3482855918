package spec

import "net/netip"

// Host is what the fast path needs to know of the machine around it.
type Host struct {
	Links  []Link       // in the order of the configuration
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

// A Link is the changing state of one of the interfaces.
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
