package ctrl

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/bgp"
	"github.com/weir-lb/weir/ctrl/internal/flowsync"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// Status is the state of an appliance as a whole.
type Status struct {
	Ready bool `json:"ready"`
	// Faults says why it is not Ready.
	Faults []string `json:"faults"`
	// Warnings lists what is likely to lose traffic, besides what the other parts say.
	Warnings        []string      `json:"warnings,omitempty"`
	VIPs            int           `json:"vips"`
	Backends        int           `json:"backends"`
	HealthyBackends int           `json:"healthyBackends"`
	Drain           Drain         `json:"drain,omitempty"`
	Peers           []PeerStatus  `json:"peers"`
	Groups          []GroupStatus `json:"vrrp"`
	FlowSync        *SyncStatus   `json:"flowSync,omitempty"`
	// Addresses holds those that each of its interfaces has for good.
	Addresses map[string][]netip.Prefix `json:"addresses"`
	Names     []NameStatus              `json:"names,omitempty"`
	fastpath.Stats
}

// SyncStatus is the state of flow sync.
type SyncStatus = flowsync.Status

// SyncPeerStatus is how well the appliance knows one peer's flows.
type SyncPeerStatus = flowsync.PeerStatus

// SyncCurrent is the state of a peer whose flows are all here.
const SyncCurrent = flowsync.Current

// PeerStatus is the state of one BGP peer.
type PeerStatus = bgp.PeerStatus

// The states of a BGP peer.
const (
	PeerEstablished = bgp.Established
	PeerConnecting  = bgp.Connecting
	PeerRefused     = bgp.Refused
)

// VIPStatus is the state of one VIP.
type VIPStatus struct {
	Address  netip.Addr     `json:"address"`
	Port     uint16         `json:"port"`
	PortEnd  uint16         `json:"portEnd,omitempty"` // of a range
	Protocol model.Protocol `json:"protocol"`
	Mode     model.Mode     `json:"mode"`
	Origin   string         `json:"origin,omitempty"` // what it was made from, if not from the file
	// Elastic is floating, egress or held, for an elastic address as a whole.
	Elastic string `json:"elastic,omitempty"`
	Healthy int    `json:"healthy"` // backends
	// Route is announced, or says why not. It is empty while BGP is off.
	Route string `json:"route,omitempty"`
	fastpath.Traffic
	Drops    map[string]uint64 `json:"drops"` // by reason
	Backends []BackendStatus   `json:"backends"`
}

// Announced is the Route of a VIP that has one.
const Announced = "announced"

// Key returns the VIP's name in the model.
func (v VIPStatus) Key() model.Key {
	return model.Key{Addr: netip.AddrPortFrom(v.Address, v.Port), Protocol: v.Protocol, LastPort: v.PortEnd}
}

// BackendStatus is the state of one backend of one VIP.
type BackendStatus struct {
	Address netip.Addr   `json:"address"`
	Port    uint16       `json:"port"` // zero if it is whichever of a range the client asks for
	Weight  int          `json:"weight"`
	State   BackendState `json:"state"`
	Reason  string       `json:"reason,omitempty"` // why it is not Healthy

	// Its next hop, as far as that is known.
	Interface string     `json:"interface,omitempty"`
	Gateway   netip.Addr `json:"gateway,omitzero"`
	MAC       string     `json:"mac,omitempty"`

	fastpath.Traffic
}

// Name returns the address, and the port if it has one.
func (b BackendStatus) Name() string { return backendName(netip.AddrPortFrom(b.Address, b.Port)) }

func backendName(backend netip.AddrPort) string {
	if backend.Port() == 0 {
		return backend.Addr().String()
	}
	return backend.String()
}

// Faults lists the reasons why the appliance is not ready for traffic.
func (c *Controller) Faults(ctx context.Context) (faults []string, err error) {
	err = c.ask(ctx, func() { faults = c.allFaults() })
	return faults, err
}

func (c *Controller) allFaults() []string {
	faults := append([]string{}, c.faults...)
	if !c.configured {
		faults = append(faults, "the first configuration is being applied")
	} else if !c.recovery.joined {
		faults = append(faults, "it has yet to get its peers' flows")
	}
	if phase := c.routing.phase; phase != InService {
		faults = append(faults, "it is "+string(phase)+", by 'weir drain' or by spec.drain of its Appliance")
	}
	return faults
}

// Status reads the current state.
func (c *Controller) Status(ctx context.Context) (s Status, err error) {
	if err := c.ask(ctx, func() {
		s = Status{Faults: c.allFaults(), VIPs: len(c.vips), Drain: c.routing.phase, Peers: append([]PeerStatus{}, c.routing.speaker.Peers()...)}
		s.Ready, s.Groups, s.FlowSync, s.Addresses = len(s.Faults) == 0, c.groupStatus(), c.syncer.Status(), make(map[string][]netip.Prefix)
		for _, link := range c.host.Links {
			s.Addresses[link.Name] = slices.DeleteFunc(append([]netip.Prefix{}, link.Addrs...), func(p netip.Prefix) bool {
				return !model.Routable(p.Addr()) || c.roles.named[p.Addr()] != nil
			})
		}
		for _, v := range c.vips {
			s.Backends += len(v.Backends)
			s.HealthyBackends += v.count(Healthy)
		}
		s.Names = c.nameStatus()
		s.Warnings = slices.Concat(slices.Sorted(maps.Keys(c.warned)), c.obstacles(), c.backendWarnings())
		s.Stats, err = c.forwarder.Stats()
	}); err != nil {
		return Status{}, err
	}
	return s, err
}

// VIPs reads the state of every VIP, in the order of their keys.
func (c *Controller) VIPs(ctx context.Context) ([]VIPStatus, error) {
	list := []VIPStatus{}
	err := c.ask(ctx, func() {
		for _, v := range c.vips {
			list = append(list, c.vipStatus(v))
		}
	})
	slices.SortFunc(list, func(a, b VIPStatus) int { return a.Key().Compare(b.Key()) })
	return list, err
}

func (c *Controller) vipStatus(v *vip) VIPStatus {
	stats := c.forwarder.ServiceStats(fastKey(v.Key))
	s := VIPStatus{
		Address: v.Addr.Addr(), Port: v.Addr.Port(), PortEnd: v.LastPort, Protocol: v.Protocol, Mode: v.Mode, Origin: v.Origin, Elastic: v.role(), Route: c.routeOf(v.Addr.Addr()),
		Healthy: v.count(Healthy), Traffic: stats.Traffic, Drops: stats.Drops, Backends: []BackendStatus{},
	}
	for _, b := range v.Backends {
		j, path := v.judged[b.Addr], c.paths.get(b.Addr.Addr())
		status := BackendStatus{
			Address: b.Addr.Addr(), Port: b.Addr.Port(), Weight: b.Weight, State: j.state, Reason: j.reason,
			Interface: c.linkName(path.Ifindex), Gateway: path.Gateway, Traffic: stats.Backends[b.Addr],
		}
		if mac := cmp.Or(b.MAC, path.MAC); mac != [6]byte{} {
			status.MAC = net.HardwareAddr(mac[:]).String()
		}
		s.Backends = append(s.Backends, status)
	}
	return s
}

// role is empty unless v is an elastic address as a whole.
func (v *vip) role() string {
	switch {
	case v.IsFloating():
		return "floating"
	case v.Egress.On:
		return "egress"
	case v.IsElastic():
		return "held"
	}
	return ""
}

func (c *Controller) routeOf(addr netip.Addr) string {
	if c.routing.config.ASN == 0 {
		return ""
	} else if why := cmp.Or(c.silence(), c.addrs[addr].withdrawn, c.unheard(c.addrs[addr].route)); why != "" {
		return "withdrawn: " + why
	}
	return Announced
}

func (c *Controller) linkName(ifindex int) string {
	for _, link := range c.host.Links {
		if link.Ifindex == ifindex {
			return link.Name
		}
	}
	return ""
}
