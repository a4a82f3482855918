package spec

import (
	"net/netip"

	"github.com/weir-lb/weir/fastpath/internal/firewall"
)

// A Policy filters, polices and logs the flows of Services. It must not be altered once it is in an Update.
type Policy struct {
	// Name is that of its owner. Services whose policies have one name share its limits.
	Name string
	// Firewall judges new flows. Open ones end within a second of its forbidding them.
	Firewall []Rule
	// Lenient, unless nil, judges open flows in its place.
	Lenient []Rule
	Limits  []Bandwidth
	Log     *FlowLog
}

// A Rule matches a flow by its first packet. Of its lists, a nil one matches all, and an empty one nothing.
// The first that matches decides. If none does, a direction that has any rules is closed.
type Rule = firewall.Rule

// A PortRange includes both its ends.
type PortRange = firewall.PortRange

// A Bandwidth limits the IP packets that go one way.
type Bandwidth struct {
	Outward bool // from the backends, or from the sources of egress
	// Prefix, if valid, confines the limit to the flows whose far end is there, or else whose
	// source for egress is. Only the longest prefix that matches applies.
	Prefix           netip.Prefix
	PerSecond, Burst int64 // in bits
}

// A FlowLog says which records a Policy wants.
type FlowLog struct {
	Start, End bool
	// Filter allows the flows that are to be logged.
	Filter           []Rule
	PerSecond, Burst int
}
