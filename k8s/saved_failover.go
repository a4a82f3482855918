package k8s

import (
	"net/netip"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/groups"
)

// These are part of the stored format.
type savedFailover struct {
	Groups    []savedGroup     `json:"groups,omitempty"`
	BuiltIn   *savedBuiltIn    `json:"builtIn,omitempty"`
	Pools     []savedPool      `json:"pools,omitempty"`
	SyncPeers []netip.AddrPort `json:"syncPeers,omitempty"`
}

type savedBuiltIn struct {
	ID             int           `json:"id"`
	AdvertInterval time.Duration `json:"advertInterval"`
}

type savedPool struct {
	Name     string       `json:"name"`
	Instance string       `json:"instance,omitempty"`
	Ranges   []savedRange `json:"ranges,omitempty"`
	SNAT     []netip.Addr `json:"snat,omitempty"`
}

type savedRange struct {
	First  netip.Addr `json:"first"`
	Last   netip.Addr `json:"last"`
	Source netip.Addr `json:"source,omitzero"`
	Layer2 bool       `json:"layer2,omitempty"`
}

type savedGroup struct {
	Origin         string         `json:"origin"`
	Refusal        string         `json:"refusal,omitempty"`
	ID             int            `json:"id"`
	Interface      savedInterface `json:"interface,omitzero"`
	Addresses      []savedAddress `json:"addresses,omitempty"`
	SNAT           []netip.Addr   `json:"snat,omitempty"`
	Ranges         []savedRange   `json:"ranges,omitempty"`
	Priority       int            `json:"priority"`
	Preempt        bool           `json:"preempt,omitempty"`
	Version        int            `json:"version"`
	AdvertInterval time.Duration  `json:"advertInterval"`
	Secret         savedSecretKey `json:"secret,omitzero"`
	PlainChecksum  bool           `json:"plainChecksum,omitempty"`
	UnicastPeers   []netip.Addr   `json:"unicastPeers,omitempty"`
	AllowedPeers   []netip.Addr   `json:"allowedPeers,omitempty"`
}

type savedAddress struct {
	Address   netip.Prefix   `json:"address"`
	Interface savedInterface `json:"interface,omitzero"`
}

type savedInterface struct {
	Name         string       `json:"name,omitempty"`
	Network      netip.Prefix `json:"network,omitzero"`
	DefaultRoute bool         `json:"defaultRoute,omitempty"`
}

func convertRanges[To, From savedRange | model.Range](from []From) (to []To) {
	for _, r := range from {
		to = append(to, To(r))
	}
	return to
}

func encodeFailover(f failover) savedFailover {
	saved := savedFailover{SyncPeers: f.peers}
	if f.pools.Known {
		saved.BuiltIn = &savedBuiltIn{f.pools.ID, f.pools.AdvertInterval}
	}
	for _, p := range f.pools.Pools {
		saved.Pools = append(saved.Pools, savedPool{p.Name, p.Instance, convertRanges[savedRange](p.Ranges), p.SNAT})
	}
	for _, g := range f.groups {
		var addrs []savedAddress
		for _, a := range g.Addrs {
			addrs = append(addrs, savedAddress{a.Prefix, savedInterface(a.Interface)})
		}
		saved.Groups = append(saved.Groups, savedGroup{
			g.Origin, g.Refusal, g.ID, savedInterface(g.Interface), addrs, g.SNAT, convertRanges[savedRange](g.Ranges), g.Priority, g.Preempt,
			g.Version, g.AdvertInterval, savedSecretKey(g.Secret), g.PlainChecksum, g.UnicastPeers, g.AllowedPeers,
		})
	}
	return saved
}

func decodeFailover(saved savedFailover) failover {
	f := failover{peers: saved.SyncPeers}
	if b := saved.BuiltIn; b != nil {
		f.pools = groups.PoolSet{Known: true, ID: b.ID, AdvertInterval: b.AdvertInterval}
	}
	for _, p := range saved.Pools {
		f.pools.Pools = append(f.pools.Pools, groups.PoolAddrs{Name: p.Name, Instance: p.Instance, Ranges: convertRanges[model.Range](p.Ranges), SNAT: p.SNAT})
	}
	for _, g := range saved.Groups {
		next := model.VRRPGroup{
			Origin: g.Origin, Refusal: g.Refusal, ID: g.ID, Interface: model.Interface(g.Interface), SNAT: g.SNAT, Ranges: convertRanges[model.Range](g.Ranges),
			Priority: g.Priority, Preempt: g.Preempt, Version: g.Version, AdvertInterval: g.AdvertInterval, PlainChecksum: g.PlainChecksum,
			UnicastPeers: g.UnicastPeers, AllowedPeers: g.AllowedPeers,
		}
		for _, a := range g.Addresses {
			next.Addrs = append(next.Addrs, model.VirtualAddr{Prefix: a.Address, Interface: model.Interface(a.Interface)})
		}
		f.groups = append(f.groups, groups.Group{VRRPGroup: next, Secret: v1alpha1.SecretKey(g.Secret)})
	}
	return f
}
