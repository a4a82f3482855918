package advertise

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/bgp"
	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// Drain is how far an appliance is out of service.
type Drain string

// The phases of a drain. The appliance forwards in all of them.
const (
	InService Drain = ""
	Departing Drain = "draining" // its routes ask not to be used
	Drained   Drain = "drained"  // its routes are withdrawn
)

// Routes says what BGP announces. It is for one goroutine.
type Routes struct {
	config model.BGP
	peers  []model.Peer

	drained   bool
	drainedAt time.Time
	phase     Drain

	rulings map[netip.Addr]*ruling
	unruled map[netip.Addr]bool // the addresses to rule on again

	// What the speaker was last told depended on these.
	links          []bgp.Link
	faulty, joined bool
	stale          bool // something else that it depended on has changed

	flows FlowCounter
	log   *slog.Logger
}

// NewRoutes returns Routes with BGP off.
func NewRoutes(flows FlowCounter, log *slog.Logger) *Routes {
	return &Routes{rulings: make(map[netip.Addr]*ruling), unruled: make(map[netip.Addr]bool), flows: flows, log: log}
}

// On reports whether BGP is configured.
func (r *Routes) On() bool { return r.config.ASN != 0 }

// ListsPeers reports whether any peer is configured, even if BGP is off.
func (r *Routes) ListsPeers() bool { return len(r.peers) > 0 }

// HasPeers reports whether BGP could announce anything.
func (r *Routes) HasPeers() bool { return r.On() && r.ListsPeers() }

// Drained reports whether the appliance has been ordered out of service.
func (r *Routes) Drained() bool { return r.drained }

// Phase says how far that order has been carried out, as of the last Advance.
func (r *Routes) Phase() Drain { return r.phase }

// Configure takes in what a change says of BGP and of the appliance's drain.
func (r *Routes) Configure(now time.Time, change model.Change, vips *catalog.Catalog) {
	if change.Drained != nil && *change.Drained != r.drained {
		r.drained = *change.Drained
		r.drainedAt = now
		if !r.HasPeers() { // as at the start: there is no traffic to hand over
			r.drainedAt = time.Time{}
		}
	}
	if change.BGP != nil {
		r.config = *change.BGP
		r.stale = true
		for addr := range vips.Addresses() {
			r.Reconsider(addr)
		}
	}
	if change.Peers != nil {
		r.peers = *change.Peers
		r.stale = true
	}
}

// Reconsider has the next Advance rule on an address whose VIPs, backends or role have changed.
func (r *Routes) Reconsider(addr netip.Addr) { r.unruled[addr] = true }

// Tick must be called now and then, since no event tells of a flow's end.
func (r *Routes) Tick() {
	if !r.On() {
		return
	}
	for addr, ruling := range r.rulings {
		if ruling.lingering {
			r.Reconsider(addr)
		}
	}
}

// Advance rules on the addresses that have changed. If that or anything else has made a difference, it
// returns the speaker's new state.
func (r *Routes) Advance(now time.Time, v View) (state bgp.State, changed bool) {
	r.advanceDrain(now)
	for addr := range r.unruled {
		r.ruleOn(v, addr)
	}
	if len(r.unruled) > 0 { // a map that was once large stays slow to walk
		r.unruled = make(map[netip.Addr]bool)
	}
	sameLinks := slices.EqualFunc(v.Host.Links, r.links, func(l nexthop.Link, was bgp.Link) bool {
		return l.Up == was.Up && slices.Equal(l.Addrs, was.Addrs)
	})
	if !r.stale && sameLinks && v.Faulty == r.faulty && v.Joined == r.joined {
		return bgp.State{}, false
	}
	r.stale = false
	r.faulty = v.Faulty
	r.joined = v.Joined
	r.links = nil
	for _, link := range v.Host.Links {
		r.links = append(r.links, bgp.Link{Addrs: link.Addrs, Up: link.Up})
	}
	return r.state(), true
}

func (r *Routes) state() bgp.State {
	s := bgp.State{
		BGP:      r.config,
		Peers:    r.peers,
		Routes:   make(map[netip.Addr]bgp.Route),
		Links:    r.links,
		Draining: r.phase == Departing,
		Loading:  r.faulty || !r.joined,
	}
	if r.whySilent() != "" {
		return s
	}
	for addr, ruling := range r.rulings {
		if ruling.withdrawn == "" {
			s.Routes[addr] = ruling.route
		} else {
			s.Unserved = true
		}
		s.Loading = s.Loading || ruling.pending
	}
	return s
}

func (r *Routes) ruleOn(v View, addr netip.Addr) {
	a := v.VIPs.Address(addr)
	if a == nil {
		delete(r.rulings, addr)
		r.stale = true
		return
	}
	if !r.On() {
		return
	}
	vips := slices.SortedFunc(maps.Values(a.VIPs), func(a, b *catalog.VIP) int { return a.Compare(b.Key) })
	next := rule(vips, r.flows)
	hasNAT := slices.ContainsFunc(vips, func(v *catalog.VIP) bool { return v.Mode == model.NAT })
	if g := v.Roles.GroupOf(addr); hasNAT && g != nil && v.Roles.Epoch(g) == 0 {
		next = ruling{withdrawn: fmt.Sprintf(
			"nat needs the replies too, and this appliance is not the master of VRRP group %d", g.ID)}
	}
	old := r.rulings[addr]
	if reflect.DeepEqual(&next, old) {
		return
	}
	if old != nil && old.withdrawn == "" && next.withdrawn != "" {
		r.log.Warn("route withdrawn", "address", addr, "reason", next.withdrawn)
	}
	r.rulings[addr] = &next
	r.stale = true
}

func (r *Routes) advanceDrain(now time.Time) {
	var phase Drain
	switch {
	case !r.drained:
		phase = InService
	case r.phase != Drained && now.Sub(r.drainedAt) < r.config.DrainDelay:
		phase = Departing
	default:
		phase = Drained
	}
	if phase != r.phase {
		r.log.Info("the appliance is " + cmp.Or(string(phase), "in service again"))
		r.phase = phase
		r.stale = true
	}
}

// Route returns the route to a VIP's address as of the last Advance, or else why it has none.
func (r *Routes) Route(addr netip.Addr) (route bgp.Route, withdrawn string) {
	if why := r.whySilent(); why != "" {
		return bgp.Route{}, why
	}
	ruling := r.rulings[addr]
	if ruling == nil {
		return bgp.Route{}, "it is new"
	}
	listed := func(p model.Peer) bool { return slices.Contains(ruling.route.Peers, p.Addr) }
	if len(ruling.route.Peers) > 0 && !slices.ContainsFunc(r.peers, listed) {
		return bgp.Route{}, "it is limited to peers that this appliance does not have"
	}
	return ruling.route, ruling.withdrawn
}

// whySilent says why no address at all is announced, if that is so.
func (r *Routes) whySilent() string {
	switch {
	case !r.On():
		return "BGP is off"
	case r.faulty:
		return "the appliance is not ready"
	case r.phase == Drained:
		return "the appliance is drained"
	case !r.joined:
		return "the appliance has yet to get its peers' flows"
	}
	return ""
}
