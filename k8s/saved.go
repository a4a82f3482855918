package k8s

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/weir-lb/weir/ctrl/model"
)

// The types in this file are a stored format, and so do not follow the model's.
// Whatever a release has written, every later one must read. It holds no secret.
const (
	savedName    = "cluster.json"
	firstVersion = 1
	// This adds guards, elastic addresses and routes that are never announced. It is written only if there are any, since
	// an earlier release must not serve the rest without them, and can otherwise still read it.
	savedVersion = 2
)

type savedModel struct {
	Version  int            `json:"version"`
	Saved    time.Time      `json:"saved"`
	Routes   []savedRoute   `json:"routes,omitempty"`
	Peers    []savedPeer    `json:"peers,omitempty"`
	Drained  bool           `json:"drained,omitempty"`
	Failover savedFailover  `json:"failover,omitzero"`
	Services []savedService `json:"services,omitempty"`
}

type savedRoute struct {
	Prefix netip.Prefix `json:"prefix"`
	Via    netip.Addr   `json:"via"`
}

type savedService struct {
	Name      string            `json:"name"`
	Created   time.Time         `json:"created"`
	Addresses []netip.Addr      `json:"addresses,omitempty"`
	VIPs      []savedVIP        `json:"vips,omitempty"`
	Trusted   []model.Community `json:"trustedCommunities,omitempty"`
	Guard     *savedGuard       `json:"guard,omitempty"` // of all its VIPs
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

func save(dir string, s *snapshot) error {
	peers, secrets := encodePeering(s.peering)
	m := savedModel{Version: firstVersion, Saved: s.time.UTC(), Peers: peers, Drained: s.peering.drained, Failover: encodeFailover(s.peering.failover)}
	for _, r := range s.routes {
		m.Routes = append(m.Routes, savedRoute(r))
	}
	for _, service := range s.services {
		saved := savedService{Name: service.name, Created: service.created.UTC(), Addresses: service.Addrs, Trusted: service.Trusted}
		for _, v := range service.VIPs {
			saved.VIPs = append(saved.VIPs, encodeVIP(v))
		}
		if slices.ContainsFunc(service.VIPs, func(v model.VIP) bool { return v.Guard != nil || v.IsElastic() || v.Route.Never }) {
			m.Version, saved.Guard = savedVersion, encodeGuard(service.VIPs[0].Guard)
		}
		m.Services = append(m.Services, saved)
	}
	slices.SortFunc(m.Services, func(a, b savedService) int { return cmp.Compare(a.Name, b.Name) })
	return errors.Join(write(dir, secretsName, secrets), write(dir, savedName, m))
}

type savedFile interface{ savedModel | savedSecrets }

func write[F savedFile](dir, name string, content F) error {
	file, err := renameio.NewPendingFile(filepath.Join(dir, name), renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if err := json.NewEncoder(file).Encode(content); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func encodeVIP(v model.VIP) savedVIP {
	h := v.HealthCheck
	saved := savedVIP{
		Address: v.Addr, Protocol: v.Protocol, Mode: v.Mode, Affinity: v.Affinity, SourceRanges: v.SourceRanges, RateLimit: (*savedLimit)(v.RateLimit),
		LastPort: v.LastPort, Algorithm: v.Algorithm, MaxConnections: v.MaxConnections, Timeouts: savedTimeouts(v.Timeouts), Egress: savedEgress(v.Egress), VRRPGroup: v.VRRPGroup, RefusedShare: v.RefusedShare,
		Route: savedRouteOptions(v.Route), Probe: savedProbe{h.Type, h.Port, h.Path, h.Host, [2]int{h.ExpectStatus.First, h.ExpectStatus.Last}, h.Service, []byte(h.Send), []byte(h.Expect), h.Direct, h.Proxied, h.ProxyPort, savedTiming(h.Timing)},
	}
	for _, b := range v.Backends {
		saved.Backends = append(saved.Backends, savedBackend{b.Addr, b.Weight, b.Readiness, b.Reason})
	}
	return saved
}

// read returns nil if there is no such file.
func read[F savedFile](dir, name string) (*F, error) {
	path := filepath.Join(dir, name)
	leftovers, _ := fs.Glob(os.DirFS(dir), "."+name+"*") // of a process that was killed while saving
	for _, leftover := range leftovers {
		_ = os.Remove(filepath.Join(dir, leftover))
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}

	var (
		header  struct{ Version int }
		content F
	)
	switch err := json.Unmarshal(text, &header); {
	case header.Version > savedVersion:
		return nil, fmt.Errorf("%s has version %d, from a later Weir; this one reads %d", path, header.Version, savedVersion)
	case err == nil && header.Version < firstVersion:
		return nil, fmt.Errorf("%s is damaged: it has no version", path)
	case err != nil || json.Unmarshal(text, &content) != nil:
		return nil, fmt.Errorf("%s is damaged", path) // the decoder would quote it
	}
	return &content, nil
}

// load returns nil if nothing was saved. If only the passwords are lost, it returns the rest, and an error.
func load(dir string) (*snapshot, error) {
	m, err := read[savedModel](dir, savedName)
	if m == nil {
		return nil, err
	}
	secrets, err := read[savedSecrets](dir, secretsName)
	s := &snapshot{time: m.Saved, peering: decodePeering(*m, *cmp.Or(secrets, new(savedSecrets)))}
	for _, r := range m.Routes {
		s.routes = append(s.routes, model.Route(r))
	}
	problems := model.Change{Routes: &s.routes, FlowSync: &model.FlowSync{Peers: m.Failover.SyncPeers}}.Validate()
	for _, saved := range m.Services {
		one := &service{name: saved.Name, created: saved.Created}
		one.Addrs, one.Trusted = saved.Addresses, saved.Trusted
		guard := decodeGuard(saved.Name, saved.Guard)
		for i, v := range saved.VIPs {
			one.VIPs = append(one.VIPs, decodeVIP(saved.Name, v))
			one.VIPs[i].Guard = guard
		}
		s.services, problems = append(s.services, one), append(problems, model.Change{VIPs: one.VIPs}.Validate()...)
	}
	if len(problems) > 0 {
		return nil, fmt.Errorf("%s is damaged: %w", filepath.Join(dir, savedName), problems[0])
	}
	return s, err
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
		},
	}
	for _, b := range saved.Backends {
		v.Backends = append(v.Backends, model.Backend{Addr: b.Address, Weight: b.Weight, Readiness: b.Readiness, Reason: b.Reason})
	}
	return v
}
