package ctrl

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/dsrprobe"
	"github.com/weir-lb/weir/ctrl/internal/reserve"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// If the kernel leaves source NAT fewer ports than this on the machine's addresses, more are reserved.
const enoughPorts = 8192

// sharedPorts keeps the ports that source NAT may use on the machine's own addresses.
type sharedPorts struct {
	reserver   *reserve.Reserver
	scarce     bool     // the kernel leaves too few
	candidates []uint16 // none unless they are scarce
	// users has, for each protocol, the VIPs whose flows come from the machine's addresses. It is kept only
	// while ports are scarce.
	users map[model.Protocol]map[model.Key]bool
	// The protocols of those in the staged change.
	staged      *change
	stagedUsers map[model.Protocol]bool

	wanted, held reserve.Ports
	reserved     []uint16 // held for every protocol that has had its turn
	usable       []uint16 // those and the free ones: the fast path has one list for both protocols
}

// A portSupply is what sharedPorts has for one protocol.
type portSupply int

const (
	portsReady   portSupply = iota
	portsAwaited            // the fast path has none yet, and drops first packets, which clients send again
	portsUnsafe             // they are awaited, and those of the fast path are reserved only for the other protocol
	portsLacking
)

func (c *Controller) startPorts() {
	c.ports.users = map[model.Protocol]map[model.Key]bool{model.TCP: {}, model.UDP: {}}
	mirror := c.forwarder.Mirror()
	c.ports.reserver = reserve.Start(func(protocol model.Protocol, held func(uint16) bool) bool {
		return sendsFrom(mirror, protocol, held)
	}, c.log)
}

// sendsFrom reports whether a flow comes from one of some ports. It does not ask from which address, and so may
// keep them held for longer than they are needed.
func sendsFrom(mirror *fastpath.Mirror, protocol model.Protocol, held func(uint16) bool) bool {
	for f := range mirror.Flows() {
		if f.Treatment == fastpath.BothTranslated && f.Protocol == fastProtocols[protocol] && held(f.Source.Port()) {
			return true
		}
	}
	return false
}

func (p *sharedPorts) supply(protocol model.Protocol) portSupply {
	_, tried := p.held[protocol]
	_, wanted := p.wanted[protocol]
	switch {
	case !tried && len(p.reserved) > 0:
		return portsUnsafe
	case len(p.usable) > 0:
		return portsReady
	case wanted && !tried:
		return portsAwaited
	}
	return portsLacking
}

// awaited reports whether ports are being taken.
func (p *sharedPorts) awaited() bool { return len(p.held) < len(p.wanted) }

// followPorts brings the reservation in line with the changes that are about to be published.
func (c *Controller) followPorts() {
	p := &c.ports
	if c.hostDirty {
		c.chooseCandidates()
	}
	wanted := c.wantedPorts()
	changed := !maps.EqualFunc(wanted, p.wanted, slices.Equal)
	if changed {
		p.reserver.Set(wanted)
	}
	if changed || c.hostDirty {
		c.takeStockOfPorts(wanted)
	}
}

func (c *Controller) chooseCandidates() {
	var candidates []uint16
	ports := c.host.Ports
	scarce := ports.Outside < enoughPorts
	if scarce {
		candidates = reserve.Candidates(ports.Ephemeral, ports.Low, reserve.Limit(), dsrprobe.UsesPort)
	}
	if scarce == c.ports.scarce && slices.Equal(candidates, c.ports.candidates) {
		return
	}
	c.ports.scarce, c.ports.candidates = scarce, candidates
	for _, users := range c.ports.users {
		clear(users)
	}
	c.dirtyAll()
}

func (c *Controller) wantedPorts() reserve.Ports {
	p := &c.ports
	if !p.scarce {
		return nil
	}
	for _, key := range c.removed {
		delete(p.users[modelKey(key).Protocol], modelKey(key))
	}
	for key := range c.dirty {
		if v := c.vips[key]; v != nil && c.sharesSource(v.VIP, c.node) {
			p.users[key.Protocol][key] = true
		} else {
			delete(p.users[key.Protocol], key)
		}
	}
	if p.staged != c.staged {
		p.staged, p.stagedUsers = c.staged, c.stagedPortUsers()
	}

	wanted := make(reserve.Ports)
	for protocol, users := range p.users {
		if len(users) > 0 || p.stagedUsers[protocol] {
			wanted[protocol] = p.candidates
		}
	}
	return wanted
}

// stagedPortUsers lets a change get its ports while the old state goes on serving.
func (c *Controller) stagedPortUsers() map[model.Protocol]bool {
	if c.staged == nil {
		return nil
	}
	node := c.node
	if c.staged.Node != nil {
		node = *c.staged.Node
	}
	users := make(map[model.Protocol]bool)
	for _, v := range c.staged.VIPs {
		users[v.Protocol] = users[v.Protocol] || c.sharesSource(v, node)
	}
	return users
}

// sharesSource reports whether the flows to some backend come from an address of the machine. A backend's
// health is left out of it, so that the ports do not come and go with that.
func (c *Controller) sharesSource(v model.VIP, node model.Node) bool {
	if v.IsElastic() || v.Mode.IsDSR() {
		return false
	}
	g := c.mastered(v)
	for i, seen := range c.observe(v) {
		if seen.path.Ifindex == 0 && g != nil && len(g.SNAT) > 0 { // which of them it gets depends on its link
			continue
		}
		addrs := listedSources(v.Backends[i].Addr.Addr(), node, seen)
		if len(addrs) == 0 || seen.bound || slices.ContainsFunc(addrs, func(a netip.Addr) bool { return isShared(a, c.host, seen.path) }) {
			return true
		}
	}
	return false
}

// takeStockOfPorts works out the fast path's list, and has the VIPs judged again if their supply has changed.
func (c *Controller) takeStockOfPorts(wanted reserve.Ports) {
	p := &c.ports
	tcp, udp := p.supply(model.TCP), p.supply(model.UDP)
	held := p.reserver.Held()
	if len(held) != len(p.held) {
		c.addrsDirty = true // so few may deserve a warning
	}
	p.wanted, p.held = wanted, held

	p.reserved = nil
	if len(p.held) > 0 {
		p.reserved = p.candidates
	}
	for _, ports := range held {
		p.reserved = reserve.Intersect(p.reserved, ports)
	}
	usable := c.host.Ports.Free
	if len(p.reserved) > 0 {
		usable = slices.Concat(usable, p.reserved)
		slices.Sort(usable)
	}

	if !slices.Equal(usable, p.usable) {
		p.usable, c.hostDirty = usable, true
	}
	if tcp != p.supply(model.TCP) || udp != p.supply(model.UDP) {
		c.dirtyAll()
	}
}
