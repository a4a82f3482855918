package model

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
)

// A FlowPolicy filters, polices and logs flows. The VIPs of one owner point to the same one, and share its limits.
type FlowPolicy struct {
	// Name is that of the owner, and differs from those of all others.
	Name string
	// Firewall is stateful. The first rule that matches decides. A direction that has any rule drops the rest.
	Firewall  []Rule
	Bandwidth Bandwidth
	FlowLog   *FlowLog
}

// IsZero reports whether p, which may be nil, does nothing.
func (p *FlowPolicy) IsZero() bool {
	if p == nil {
		return true
	}
	polices := p.Bandwidth.Limit != Limit{} || len(p.Bandwidth.Ranges) > 0
	return len(p.Firewall) == 0 && !polices && p.FlowLog == nil
}

// Direction is that of a flow's first packet.
type Direction string

// The directions.
const (
	Inbound  Direction = "ingress"
	Outbound Direction = "egress"
)

// A Match describes flows by their first packet, before it is translated. What is left empty matches all.
type Match struct {
	Direction             Direction
	Protocol              IPProtocol
	Sources, Destinations []netip.Prefix
	SourcePorts, Ports    []PortRange
}

// IPProtocol is a protocol's number. Zero is any, and ICMP stands for ICMPv6 too.
type IPProtocol uint8

const (
	ipICMP IPProtocol = 1
	ipTCP  IPProtocol = 6
	ipUDP  IPProtocol = 17
)

var protocolWords = map[IPProtocol]string{ipICMP: "icmp", ipTCP: "tcp", ipUDP: "udp", 58: "icmpv6", 132: "sctp"}

// Name returns a word for the usual ones, and otherwise the number.
func (p IPProtocol) Name() string { return cmp.Or(protocolWords[p], strconv.Itoa(int(p))) }

func (p IPProtocol) mayHavePorts() bool { return p == 0 || p == ipTCP || p == ipUDP }

// A PortRange includes both its ends.
type PortRange struct{ First, Last uint16 }

// A Rule allows or drops the flows that it matches. Its Direction is required.
type Rule struct {
	Allow bool
	Match
	// Names are DNS names. Their addresses are added to the Sources, or for Outbound to the Destinations.
	Names []string
}

// Bandwidth is policed on each appliance.
type Bandwidth struct {
	Limit
	// Ranges replace Limit, in the directions that they give, for the flows whose remote address is in their CIDR, or
	// else whose inside source is.
	Ranges []Limit
}

// A Limit counts the bits of IP packets. A rate of zero is none, and a Burst of zero the default.
type Limit struct {
	CIDR                   netip.Prefix
	Ingress, Egress, Burst int64
}

// A FlowLog asks for records of flows.
type FlowLog struct {
	Start, End bool
	// Exclude wins over Include, which is empty for all.
	Include, Exclude []Match
	PerSecond, Burst int
}

// DefaultFlowLog records the start and the end of every flow.
func DefaultFlowLog() FlowLog { return FlowLog{Start: true, End: true, PerSecond: 100, Burst: 1000} }

// The limits of a FlowPolicy.
const (
	maxRules = 50_000
	maxNames = 256

	maxRuleEntries = 200_000 // CIDRs and ports, of all its rules
	maxLimitRanges = 1024
	maxLogFilters  = 64
	minBits        = 8000
	maxBits        = 10_000_000_000_000
	maxLogRate     = 100_000
	maxLogBurst    = 1_000_000
)

// Names lists the DNS names in the rules of p, which may be nil. They are sorted, and each comes once.
func (p *FlowPolicy) Names() (names []string) {
	if p == nil {
		return nil
	}
	for i := range p.Firewall {
		names = append(names, p.Firewall[i].Names...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
