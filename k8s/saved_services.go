package k8s

import (
	"net/netip"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
)

// These are part of the stored format.
type savedService struct {
	Name                string            `json:"name"`
	Created             time.Time         `json:"created"`
	Addresses           []netip.Addr      `json:"addresses,omitempty"`
	VIPs                []savedVIP        `json:"vips,omitempty"`
	OperatorCommunities []model.Community `json:"trustedCommunities,omitempty"`
	Guard               *savedGuard       `json:"guard,omitempty"` // of all its VIPs that name none
	// Guards are those of the Services that are attached to a Gateway, by their names.
	Guards map[string]*savedGuard `json:"guards,omitempty"`
}

// Durations are in nanoseconds.
type savedVIP struct {
	Address        netip.AddrPort    `json:"address"`
	Protocol       model.Protocol    `json:"protocol"`
	LastPort       uint16            `json:"lastPort,omitempty"`
	Mode           model.Mode        `json:"mode"`
	Algorithm      model.Algorithm   `json:"algorithm,omitempty"`
	MaxConnections int               `json:"maxConnections,omitempty"`
	Timeouts       savedTimeouts     `json:"timeouts,omitzero"`
	Affinity       time.Duration     `json:"affinity,omitempty"`
	SourceRanges   []netip.Prefix    `json:"sourceRanges,omitempty"`
	RateLimit      *savedLimit       `json:"rateLimit,omitempty"`
	Probe          savedProbe        `json:"probe"`
	Route          savedRouteOptions `json:"route,omitzero"`
	Backends       []savedBackend    `json:"backends,omitempty"`
	Egress         savedEgress       `json:"egress,omitzero"`
	RefusedShare   float64           `json:"refusedShare,omitempty"`
	VRRPGroup      int               `json:"vrrpGroup,omitempty"`
	Guard          string            `json:"guard,omitempty"` // among its service's Guards
}

type savedRouteOptions struct {
	Communities []model.Community `json:"communities,omitempty"`
	Peers       []netip.Addr      `json:"peers,omitempty"`
	MinHealthy  int               `json:"minHealthy,omitempty"`
	Always      bool              `json:"always,omitempty"`
	Never       bool              `json:"never,omitempty"`
}

type savedTimeouts struct {
	Idle       time.Duration `json:"idle,omitempty"`
	HalfClosed time.Duration `json:"halfClosed,omitempty"`
}

type savedLimit struct {
	PerSecond int `json:"perSecond"`
	Burst     int `json:"burst"`
}

type savedProbe struct {
	Type      model.ProbeType `json:"type"`
	Port      uint16          `json:"port,omitempty"`
	Path      string          `json:"path,omitempty"`
	Host      string          `json:"host,omitempty"`
	Status    [2]int          `json:"status,omitzero"`
	Service   string          `json:"service,omitempty"`
	Send      []byte          `json:"send,omitempty"`
	Expect    []byte          `json:"expect,omitempty"`
	Direct    bool            `json:"direct,omitempty"`
	Proxied   bool            `json:"proxied,omitempty"`
	ProxyPort uint16          `json:"proxyPort,omitempty"`
	Implicit  bool            `json:"implicit,omitempty"`
	savedTiming
}

type savedTiming struct {
	Interval         time.Duration `json:"interval"`
	Timeout          time.Duration `json:"timeout"`
	FailThreshold    int           `json:"failThreshold"`
	SuccessThreshold int           `json:"successThreshold"`
}

type savedBackend struct {
	Address   netip.AddrPort  `json:"address"`
	Weight    int             `json:"weight"`
	Readiness model.Readiness `json:"readiness"`
	Reason    string          `json:"reason,omitempty"`
}

func encodeService(s *service) savedService {
	saved := savedService{Name: s.name, Created: s.created.UTC(), Addresses: s.Addrs, OperatorCommunities: s.OperatorCommunities, Guards: make(map[string]*savedGuard)}
	for _, v := range s.VIPs {
		one := encodeVIP(v)
		if g := v.FlowPolicy; g != nil && g.Name != s.name {
			one.Guard, saved.Guards[g.Name] = g.Name, encodeGuard(g)
		} else if saved.Guard == nil {
			saved.Guard = encodeGuard(g)
		}
		saved.VIPs = append(saved.VIPs, one)
	}
	return saved
}

func encodeVIP(v model.VIP) savedVIP {
	h := v.HealthCheck
	saved := savedVIP{
		Address: v.Addr, Protocol: v.Protocol, Mode: v.Mode, Affinity: v.Affinity, SourceRanges: v.SourceRanges, RateLimit: (*savedLimit)(v.RateLimit),
		LastPort: v.LastPort, Algorithm: v.Algorithm, MaxConnections: v.MaxConnections, Timeouts: savedTimeouts(v.Timeouts), Egress: savedEgress(v.Egress), VRRPGroup: v.VRRPGroup, RefusedShare: v.RefusedShare,
		Route: savedRouteOptions(v.Route), Probe: savedProbe{h.Type, h.Port, h.Path, h.Host, [2]int{h.ExpectStatus.First, h.ExpectStatus.Last}, h.Service, []byte(h.Send), []byte(h.Expect), h.Direct, h.Proxied, h.ProxyPort, h.Implicit, savedTiming(h.Timing)},
	}
	for _, b := range v.Backends {
		saved.Backends = append(saved.Backends, savedBackend{b.Addr, b.Weight, b.Readiness, b.Reason})
	}
	return saved
}

func decodeService(saved savedService) *service {
	s := &service{name: saved.Name, created: saved.Created}
	s.Addrs, s.OperatorCommunities = saved.Addresses, saved.OperatorCommunities
	guards := map[string]*model.FlowPolicy{"": decodeGuard(saved.Name, saved.Guard)}
	for name, g := range saved.Guards {
		guards[name] = decodeGuard(name, g)
	}
	for i, v := range saved.VIPs {
		s.VIPs = append(s.VIPs, decodeVIP(saved.Name, v))
		s.VIPs[i].FlowPolicy = guards[v.Guard]
	}
	return s
}

func decodeVIP(service string, saved savedVIP) model.VIP {
	p := saved.Probe
	v := model.VIP{
		Key: model.Key{Addr: saved.Address, Protocol: saved.Protocol, LastPort: saved.LastPort}, Mode: saved.Mode, Origin: service, Group: service,
		Algorithm: saved.Algorithm, MaxConnections: saved.MaxConnections, Timeouts: model.Timeouts(saved.Timeouts), Egress: model.Egress(saved.Egress), VRRPGroup: saved.VRRPGroup, RefusedShare: saved.RefusedShare,
		Affinity: saved.Affinity, SourceRanges: saved.SourceRanges, RateLimit: (*model.RateLimit)(saved.RateLimit), Route: model.RouteOptions(saved.Route),
		HealthCheck: model.HealthCheck{
			Type: p.Type, Port: p.Port, Path: p.Path, Host: p.Host, Service: p.Service, Send: string(p.Send), Expect: string(p.Expect), Timing: model.Timing(p.savedTiming),
			ExpectStatus: model.StatusRange{First: p.Status[0], Last: p.Status[1]}, Direct: p.Direct, Proxied: p.Proxied, ProxyPort: p.ProxyPort,
			Implicit: p.Implicit,
		},
	}
	for _, b := range saved.Backends {
		v.Backends = append(v.Backends, model.Backend{Addr: b.Address, Weight: b.Weight, Readiness: b.Readiness, Reason: b.Reason})
	}
	return v
}
