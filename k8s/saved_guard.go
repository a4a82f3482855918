package k8s

import (
	"net/netip"

	"github.com/weir-lb/weir/ctrl/model"
)

// These are part of the stored format, from version 2 on.
type savedGuard struct {
	Firewall []savedRule      `json:"firewall,omitempty"`
	Limits   []savedBandwidth `json:"bandwidth,omitempty"` // the one without a CIDR comes first
	FlowLog  *savedFlowLog    `json:"flowLog,omitempty"`
}

type savedRule struct {
	Allow bool `json:"allow"`
	savedMatch
	Names []string `json:"names,omitempty"`
}

type savedMatch struct {
	Direction    model.Direction  `json:"direction,omitempty"`
	Protocol     model.IPProtocol `json:"protocol,omitempty"`
	Sources      []netip.Prefix   `json:"sources,omitempty"`
	Destinations []netip.Prefix   `json:"destinations,omitempty"`
	SourcePorts  [][2]uint16      `json:"sourcePorts,omitempty"`
	Ports        [][2]uint16      `json:"ports,omitempty"`
}

// It counts bits.
type savedBandwidth struct {
	CIDR    netip.Prefix `json:"cidr,omitzero"`
	Ingress int64        `json:"ingress,omitempty"`
	Egress  int64        `json:"egress,omitempty"`
	Burst   int64        `json:"burst,omitempty"`
}

type savedFlowLog struct {
	Start     bool         `json:"start"`
	End       bool         `json:"end"`
	Include   []savedMatch `json:"include,omitempty"`
	Exclude   []savedMatch `json:"exclude,omitempty"`
	PerSecond int          `json:"perSecond"`
	Burst     int          `json:"burst"`
}

type savedEgress struct {
	On           bool           `json:"on"`
	Sources      []netip.Prefix `json:"sources,omitempty"`
	Destinations []netip.Prefix `json:"destinations,omitempty"`
}

func encodeGuard(g *model.FlowPolicy) *savedGuard {
	if g == nil {
		return nil
	}
	saved := &savedGuard{Limits: []savedBandwidth{savedBandwidth(g.Bandwidth.Limit)}}
	for _, r := range g.Firewall {
		saved.Firewall = append(saved.Firewall, savedRule{r.Allow, encodeMatch(r.Match), r.Names})
	}
	for _, l := range g.Bandwidth.Ranges {
		saved.Limits = append(saved.Limits, savedBandwidth(l))
	}
	if l := g.FlowLog; l != nil {
		saved.FlowLog = &savedFlowLog{l.Start, l.End, convert(l.Include, encodeMatch), convert(l.Exclude, encodeMatch), l.PerSecond, l.Burst}
	}
	return saved
}

func decodeGuard(owner string, saved *savedGuard) *model.FlowPolicy {
	if saved == nil {
		return nil
	}
	g := &model.FlowPolicy{Name: owner}
	for _, r := range saved.Firewall {
		g.Firewall = append(g.Firewall, model.Rule{Allow: r.Allow, Match: decodeMatch(r.savedMatch), Names: r.Names})
	}
	for _, l := range saved.Limits {
		if l.CIDR.IsValid() {
			g.Bandwidth.Ranges = append(g.Bandwidth.Ranges, model.Limit(l))
		} else {
			g.Bandwidth.Limit = model.Limit(l)
		}
	}
	if l := saved.FlowLog; l != nil {
		g.FlowLog = &model.FlowLog{Start: l.Start, End: l.End, Include: convert(l.Include, decodeMatch), Exclude: convert(l.Exclude, decodeMatch), PerSecond: l.PerSecond, Burst: l.Burst}
	}
	return g
}

func encodeMatch(m model.Match) savedMatch {
	pair := func(r model.PortRange) [2]uint16 { return [2]uint16{r.First, r.Last} }
	return savedMatch{m.Direction, m.Protocol, m.Sources, m.Destinations, convert(m.SourcePorts, pair), convert(m.Ports, pair)}
}

func decodeMatch(m savedMatch) model.Match {
	ports := func(r [2]uint16) model.PortRange { return model.PortRange{First: r[0], Last: r[1]} }
	return model.Match{Direction: m.Direction, Protocol: m.Protocol, Sources: m.Sources, Destinations: m.Destinations, SourcePorts: convert(m.SourcePorts, ports), Ports: convert(m.Ports, ports)}
}

func convert[From, To any](from []From, f func(From) To) (to []To) {
	for _, element := range from {
		to = append(to, f(element))
	}
	return to
}
