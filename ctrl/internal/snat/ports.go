package snat

import (
	"iter"
	"maps"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/internal/decide"
	"github.com/weir-lb/weir/ctrl/internal/dsrprobe"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/internal/reserve"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

const (
	// If the kernel leaves source NAT fewer ports than this on the machine's addresses, more are reserved.
	enoughPorts = 8192
	// With fewer ports than this, a busy backend soon meets port exhaustion.
	fewPorts = 4096
)

// A Reserver takes ports from the kernel. It is a reserve.Reserver.
type Reserver interface {
	Set(wanted reserve.Ports)
	Held() reserve.Ports
}

// Ports keeps the ports that source NAT may use on the machine's own addresses. It is for one goroutine.
type Ports struct {
	reserver Reserver
	vips     *catalog.Catalog

	free        []uint16 // those that the kernel leaves
	hostChanged bool     // since the last Refresh
	scarce      bool     // the kernel leaves too few
	candidates  []uint16 // none unless ports are scarce
	// users has, for each protocol, the VIPs whose flows come from the machine's addresses. It is kept only
	// while ports are scarce.
	users map[model.Protocol]map[model.Key]bool

	wanted, held reserve.Ports
	reserved     []uint16 // held for every protocol that the reserver has tried
	usable       []uint16 // those and the free ones: the fast path has one list for both protocols
}

// News says what a call has changed.
type News struct {
	Usable bool // the fast path needs the new list
	Held   bool // Few may have changed
}

// NewPorts returns Ports that make all of a catalog stale whenever their Supply changes.
func NewPorts(reserver Reserver, vips *catalog.Catalog) *Ports {
	users := map[model.Protocol]map[model.Key]bool{model.TCP: {}, model.UDP: {}}
	return &Ports{reserver: reserver, vips: vips, users: users}
}

// InUse returns the test by which a reserver knows that a flow still comes from a port. The test does not ask
// from which address, and so may keep ports held for longer than they are needed.
func InUse(flows func() iter.Seq[fastpath.Flow]) reserve.InUse {
	return func(protocol model.Protocol, held func(uint16) bool) bool {
		number := decide.ProtocolNumber(protocol)
		for f := range flows() {
			if f.Treatment == fastpath.AsFullNAT && f.Protocol == number && held(f.Source.Port()) {
				return true
			}
		}
		return false
	}
}

// Usable lists the ports in order.
func (p *Ports) Usable() []uint16 { return p.usable }

// Scarce reports whether ports have to be reserved for those who use them.
func (p *Ports) Scarce() bool { return p.scarce }

// Awaited reports whether ports are being reserved just now.
func (p *Ports) Awaited() bool { return len(p.held) < len(p.wanted) }

// Few reports whether even the reservation has left too few.
func (p *Ports) Few() bool { return len(p.held) > 0 && !p.Awaited() && len(p.usable) < fewPorts }

// Supply says whether a protocol has ports.
func (p *Ports) Supply(protocol model.Protocol) decide.PortSupply {
	_, tried := p.held[protocol]
	_, wanted := p.wanted[protocol]
	switch {
	case !tried && len(p.reserved) > 0:
		return decide.PortsUnsafe
	case len(p.usable) > 0:
		return decide.PortsReady
	case wanted && !tried:
		return decide.PortsAwaited
	}
	return decide.PortsLacking
}

// SetHost follows the kernel's use of ports. It takes effect with the next Reserve.
func (p *Ports) SetHost(kernel nexthop.Ports) {
	p.free = kernel.Free
	p.hostChanged = true
	scarce := kernel.Outside < enoughPorts
	var candidates []uint16
	if scarce {
		candidates = reserve.Candidates(kernel.Ephemeral, kernel.Low, reserve.Limit(), dsrprobe.UsesPort)
	}
	if scarce == p.scarce && slices.Equal(candidates, p.candidates) {
		return
	}
	p.scarce = scarce
	p.candidates = candidates
	for _, users := range p.users {
		clear(users)
	}
	p.vips.InvalidateAll()
}

// SetUser says whether a VIP's flows come from the machine's addresses. While ports are Scarce, it must be
// called for each VIP that is stale or removed.
func (p *Ports) SetUser(key model.Key, uses bool) {
	if uses {
		p.users[key.Protocol][key] = true
	} else {
		delete(p.users[key.Protocol], key)
	}
}

// Reserve asks for the ports that the users need, and for those of the protocols that are soon to have users.
func (p *Ports) Reserve(soon map[model.Protocol]bool) News {
	var wanted reserve.Ports
	if p.scarce {
		wanted = make(reserve.Ports)
		for protocol, users := range p.users {
			if len(users) > 0 || soon[protocol] {
				wanted[protocol] = p.candidates
			}
		}
	}
	if !maps.EqualFunc(wanted, p.wanted, slices.Equal) {
		p.reserver.Set(wanted)
	} else if !p.hostChanged {
		return News{}
	}
	return p.refresh(wanted)
}

// Refresh follows news from the reserver.
func (p *Ports) Refresh() News { return p.refresh(p.wanted) }

func (p *Ports) refresh(wanted reserve.Ports) News {
	tcp, udp := p.Supply(model.TCP), p.Supply(model.UDP)
	held := p.reserver.Held()
	var reserved []uint16
	if len(held) > 0 {
		reserved = p.candidates
	}
	for _, ports := range held {
		reserved = reserve.Intersect(reserved, ports)
	}
	usable := p.free
	if len(reserved) > 0 {
		usable = slices.Concat(usable, reserved)
		slices.Sort(usable)
	}

	news := News{Usable: !slices.Equal(usable, p.usable), Held: len(held) != len(p.held)}
	p.wanted = wanted
	p.held = held
	p.reserved = reserved
	p.usable = usable
	p.hostChanged = false
	if tcp != p.Supply(model.TCP) || udp != p.Supply(model.UDP) {
		p.vips.InvalidateAll()
	}
	return news
}
