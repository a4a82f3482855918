package ctrl

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/bgp"
	"github.com/weir-lb/weir/ctrl/model"
)

// An address is what the VIPs on it have in common.
type address struct {
	vips    map[model.Key]*vip
	reached bool // traffic has been seen to come for it
	ruling
}

// A ruling says whether an address is worth a route.
type ruling struct {
	route     bgp.Route
	withdrawn string // why, or empty if it is announced
	pending   bool   // it may be announced as soon as its backends have answered
	lingering bool   // it is announced only until its flows end
}

// rule decides for the VIPs of one address. Flows counts those that are open to a backend.
func rule(vips []*vip, flows func(model.Key, netip.AddrPort) uint64) (r ruling) {
	var (
		wanted bool
		all    model.RouteOptions
	)
	for _, v := range vips {
		all.Narrow(v.Route) // a sharer must not carry another's route to peers that it is to be kept from
		usable, least := cmp.Or(v.count(Healthy), v.count(Draining), v.closedPorts()), v.Route.MinHealthy
		wanted, r.pending = wanted || v.Route.Always || v.Egress.On || usable >= max(least, 1), r.pending || v.count(Pending) > 0
		if least > 0 {
			r.withdrawn = fmt.Sprintf("it has %d of the %d healthy backends that it asks for", usable, least)
		}
	}
	r.route.Communities, r.route.Peers = all.Communities, all.Peers

	r.lingering = !wanted && slices.ContainsFunc(vips, func(v *vip) bool {
		return v.Route.MinHealthy == 0 && slices.ContainsFunc(v.Backends, func(b model.Backend) bool {
			return (b.Readiness == model.Leaving || v.judged[b.Addr].state == BackendDrained) && flows(v.Key, b.Addr) > 0
		})
	})
	switch {
	case slices.ContainsFunc(vips, func(v *vip) bool { return v.Route.Never }):
		return ruling{withdrawn: "its pool allows it no peer; see that pool's spec.bgp"}
	case all.Never:
		return ruling{withdrawn: "its VIPs are limited to different peers; name the same ones"}
	case wanted || r.lingering:
		return ruling{route: r.route, lingering: r.lingering}
	}
	return ruling{withdrawn: cmp.Or(r.withdrawn, "no backend is usable"), pending: r.pending}
}

// routing is the controller's side of BGP.
type routing struct {
	speaker *bgp.Speaker
	config  model.BGP
	peers   []model.Peer

	drained   bool
	drainedAt time.Time
	phase     Drain

	unruled map[netip.Addr]bool // those to rule on again
	dirty   bool                // the speaker's state is out of date
}

// Drain is how far an appliance is out of service.
type Drain string

// The phases of a drain. It forwards in all of them.
const (
	InService Drain = ""
	Departing Drain = "draining" // its routes ask not to be used
	Drained   Drain = "drained"  // its routes are withdrawn
)

func (c *Controller) configureRouting(change model.Change) {
	r := &c.routing
	hadPeers := r.hasPeers()
	if change.Drained != nil && *change.Drained != r.drained {
		// Without peers yet, as at the start, there is nothing to hand over.
		if r.drained, r.drainedAt = *change.Drained, time.Now(); len(r.peers) == 0 || r.config.ASN == 0 {
			r.drainedAt = time.Time{}
		}
	}
	if change.BGP != nil {
		if (change.BGP.ASN == 0) != (r.config.ASN == 0) {
			c.reconsiderSources()
		}
		r.config, r.dirty = *change.BGP, true
		for addr := range c.addrs {
			r.unruled[addr] = true
		}
	}
	if change.Peers != nil {
		r.peers, r.dirty = *change.Peers, true
	}
	if r.hasPeers() != hadPeers { // which decides what is answered for in second subnets
		c.roles.restless, c.addrsDirty = true, true
	}
}

// advertise rules on the addresses that have changed, and tells the speaker if that has made a difference.
func (c *Controller) advertise() {
	r := &c.routing
	c.advanceDrain()
	for addr := range r.unruled {
		if a := c.addrs[addr]; a != nil && r.config.ASN != 0 {
			c.ruleOn(addr, a)
		}
	}
	if len(r.unruled) > 0 {
		r.unruled = make(map[netip.Addr]bool)
	}
	if !r.dirty {
		return
	}

	state := bgp.State{BGP: r.config, Peers: r.peers, Routes: make(map[netip.Addr]bgp.Route), Draining: r.phase == Departing, Loading: len(c.faults) > 0 || !c.recovery.joined}
	for _, link := range c.host.Links {
		state.Links = append(state.Links, bgp.Link{Addrs: link.Addrs, Up: link.Up})
	}
	if c.silence() == "" {
		for addr, a := range c.addrs {
			state.Loading, state.Unserved = state.Loading || a.pending, state.Unserved || a.withdrawn != ""
			if a.withdrawn == "" {
				state.Routes[addr] = a.route
			}
		}
	}
	r.speaker.Set(state)
	r.dirty = false
}

func (c *Controller) ruleOn(addr netip.Addr, a *address) {
	vips := slices.SortedFunc(maps.Values(a.vips), func(a, b *vip) int { return a.Compare(b.Key) })
	next := rule(vips, func(key model.Key, backend netip.AddrPort) uint64 {
		return c.forwarder.ServiceStats(fastKey(key)).Backends[backend].Flows
	})
	if g := c.roles.groupOf(addr); g != nil && c.roles.term(g) == 0 && slices.ContainsFunc(vips, func(v *vip) bool { return v.Mode == model.NAT }) {
		next = ruling{withdrawn: fmt.Sprintf("nat needs the replies too, and this appliance is not the master of VRRP group %d", g.ID)}
	}
	if reflect.DeepEqual(next, a.ruling) {
		return
	}
	if a.withdrawn == "" && next.withdrawn != "" {
		c.log.Warn("route withdrawn", "address", addr, "reason", next.withdrawn)
	}
	a.ruling, c.routing.dirty = next, true
}

// ruleOnLingering is periodic, since no event tells of a flow's end.
func (c *Controller) ruleOnLingering() {
	if c.routing.config.ASN != 0 {
		for addr, a := range c.addrs {
			if a.lingering {
				c.routing.unruled[addr] = true
			}
		}
	}
}

func (c *Controller) advanceDrain() {
	r, phase := &c.routing, InService
	if r.drained {
		if phase = Drained; r.phase != Drained && time.Since(r.drainedAt) < r.config.DrainDelay {
			phase = Departing
		}
	}
	if phase != r.phase {
		c.log.Info("the appliance is " + cmp.Or(string(phase), "in service again"))
		r.phase, r.dirty = phase, true
	}
}

// silence says why no address at all is announced.
func (c *Controller) silence() string {
	switch {
	case c.routing.config.ASN == 0:
		return "BGP is off"
	case len(c.faults) > 0:
		return "the appliance is not ready"
	case c.routing.phase == Drained:
		return "the appliance is drained"
	case !c.recovery.joined:
		return "the appliance has yet to get its peers' flows"
	}
	return ""
}

// unheard says if a route is limited to peers of which none exists.
func (c *Controller) unheard(route bgp.Route) string {
	if len(route.Peers) > 0 && !slices.ContainsFunc(c.routing.peers, func(p model.Peer) bool { return slices.Contains(route.Peers, p.Addr) }) {
		return "it is limited to peers that this appliance does not have"
	}
	return ""
}
