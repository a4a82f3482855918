package store

import (
	"net/netip"

	"github.com/weir-lb/weir/ctrl/model"
)

type savedFlowPolicy struct {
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

// savedBandwidth counts bits.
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

func encodeFlowPolicy(p *model.FlowPolicy) *savedFlowPolicy {
	if p == nil {
		return nil
	}
	saved := &savedFlowPolicy{Limits: []savedBandwidth{savedBandwidth(p.Bandwidth.Limit)}}
	for _, r := range p.Firewall {
		saved.Firewall = append(saved.Firewall, savedRule{r.Allow, encodeMatch(r.Match), r.Names})
	}
	for _, l := range p.Bandwidth.Ranges {
		saved.Limits = append(saved.Limits, savedBandwidth(l))
	}
	if l := p.FlowLog; l != nil {
		saved.FlowLog = &savedFlowLog{
			Start:     l.Start,
			End:       l.End,
			Include:   convert(l.Include, encodeMatch),
			Exclude:   convert(l.Exclude, encodeMatch),
			PerSecond: l.PerSecond,
			Burst:     l.Burst,
		}
	}
	return saved
}

func decodeFlowPolicy(owner string, saved *savedFlowPolicy) *model.FlowPolicy {
	if saved == nil {
		return nil
	}
	p := &model.FlowPolicy{Name: owner}
	for _, r := range saved.Firewall {
		p.Firewall = append(p.Firewall, model.Rule{Allow: r.Allow, Match: decodeMatch(r.savedMatch), Names: r.Names})
	}
	for _, l := range saved.Limits {
		if l.CIDR.IsValid() {
			p.Bandwidth.Ranges = append(p.Bandwidth.Ranges, model.Limit(l))
		} else {
			p.Bandwidth.Limit = model.Limit(l)
		}
	}
	if l := saved.FlowLog; l != nil {
		p.FlowLog = &model.FlowLog{
			Start:     l.Start,
			End:       l.End,
			Include:   convert(l.Include, decodeMatch),
			Exclude:   convert(l.Exclude, decodeMatch),
			PerSecond: l.PerSecond,
			Burst:     l.Burst,
		}
	}
	return p
}

func encodeMatch(m model.Match) savedMatch {
	pair := func(r model.PortRange) [2]uint16 { return [2]uint16{r.First, r.Last} }
	return savedMatch{
		Direction:    m.Direction,
		Protocol:     m.Protocol,
		Sources:      m.Sources,
		Destinations: m.Destinations,
		SourcePorts:  convert(m.SourcePorts, pair),
		Ports:        convert(m.Ports, pair),
	}
}

func decodeMatch(m savedMatch) model.Match {
	ports := func(r [2]uint16) model.PortRange { return model.PortRange{First: r[0], Last: r[1]} }
	return model.Match{
		Direction:    m.Direction,
		Protocol:     m.Protocol,
		Sources:      m.Sources,
		Destinations: m.Destinations,
		SourcePorts:  convert(m.SourcePorts, ports),
		Ports:        convert(m.Ports, ports),
	}
}
