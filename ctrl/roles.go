package ctrl

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/bind"
	"github.com/weir-lb/weir/ctrl/internal/vrrp"
	"github.com/weir-lb/weir/ctrl/model"
)

// roles is the controller's side of VRRP.
type roles struct {
	router *vrrp.Router
	binder *bind.Binder

	wanted   []model.VRRPGroup
	groups   []*group
	named    map[netip.Addr]*group // by the addresses that they name
	choices  map[netip.Addr]int    // the VIPs' addresses that name a group
	floating map[netip.Addr]bool   // from floatingAddrs
	restless bool                  // VIPs that concern the groups have changed since these were placed
	bound    map[netip.Addr]bool   // those that it has ever given to the kernel
	snat     []netip.Addr          // of those in which this appliance takes part

	everywhere map[netip.Addr]bool // the addresses that are answered for on all links

	specs    map[vrrp.Key]vrrp.Spec // as the router has them
	standing standing               // likewise
	status   map[vrrp.Key]vrrp.Status
	dirty    bool // the groups have changed since
}

// groupOf returns the group that a VIP's address follows, if any.
func (r *roles) groupOf(addr netip.Addr) *group {
	if id := r.choices[addr]; id == model.NoVRRPGroup {
		return nil
	} else if id != 0 {
		if i := slices.IndexFunc(r.groups, func(g *group) bool { return g.ID == id && g.vips.Contains(addr) }); i >= 0 {
			return r.groups[i]
		}
		return &group{VRRPGroup: model.VRRPGroup{ID: id}} // of which nobody is master
	}
	if g := r.named[addr]; g != nil {
		return g
	}
	for _, g := range r.groups {
		if g.vips.Contains(addr) {
			return g
		}
	}
	return nil
}

// term is zero unless this appliance is g's master.
func (r *roles) term(g *group) int {
	if s := r.status[g.key]; s.State == vrrp.Master {
		return s.Epoch
	}
	return 0
}

// placeGroups follows a change of the groups or of the interfaces.
func (c *Controller) placeGroups() {
	r := &c.roles
	choices := c.choices()
	groups := place(c.withLayer2(withChoices(r.wanted, choices)), c.host)
	c.adoptNeighbours(groups, choices)
	floating := c.floatingAddrs(groups)
	r.restless = false
	if reflect.DeepEqual(groups, r.groups) && maps.Equal(choices, r.choices) && maps.Equal(floating, r.floating) {
		return
	}
	r.choices, r.floating = choices, floating
	for _, g := range groups {
		known := func(old *group) bool { return old.ID == g.ID && old.obstacle == g.obstacle }
		if g.obstacle != "" && !slices.ContainsFunc(r.groups, known) {
			c.log.Warn("VRRP: this appliance cannot be master", "id", g.ID, "reason", g.obstacle)
		}
	}
	old := r.snat
	r.groups, r.named, r.snat, r.dirty = groups, make(map[netip.Addr]*group), nil, true
	for _, g := range slices.Backward(groups) {
		for _, addr := range g.AllAddrs() {
			r.named[addr] = g
		}
		if g.Priority != 0 {
			r.snat = append(r.snat, g.SNAT...)
		}
	}
	for _, addr := range slices.Concat(old, r.snat) {
		c.reconsider(addr)
	}
	c.hostDirty, c.addrsDirty = true, true
	c.dirtyAll()
}

// stand tells the router on which terms this appliance stands for election.
func (c *Controller) stand() {
	r, now := &c.roles, c.standing()
	if !r.dirty && now == r.standing {
		return
	}
	if r.standing.unfit != starting && slices.ContainsFunc(r.groups, func(g *group) bool {
		old, known := r.specs[g.key]
		return known && !old.Eligible && g.spec(now).Eligible
	}) {
		c.cool()
		now = c.standing()
	}
	specs := make(map[vrrp.Key]vrrp.Spec)
	for _, g := range r.groups {
		if g.key != (vrrp.Key{}) {
			spec := g.spec(now)
			spec.Stalls = r.status[g.key].Stalls
			specs[g.key] = spec
		}
	}
	r.specs, r.standing, r.dirty = specs, now, false
	r.router.Set(specs)
}

func (g *group) spec(s standing) vrrp.Spec {
	spec := vrrp.Spec{
		Params:    vrrp.Params{Version: g.Version, Priority: uint8(g.Priority), Interval: g.AdvertInterval, Preempt: g.Preempt && s.warm, Eligible: s.unfit == "" && g.obstacle == ""},
		Interface: g.link, Password: g.Password, PlainChecksum: g.PlainChecksum, Families: g.voices, Known: g.known, Allowed: slices.Concat(g.UnicastPeers, g.AllowedPeers),
	}
	spec.Yielding = s.yielding
	if s.shaken {
		spec.Priority = 1
	}
	return spec
}

// followRoles announces first, since the fast path forwards whatever arrives, in any role.
func (c *Controller) followRoles() {
	r := &c.roles
	old := r.status
	r.status = r.router.Status()
	c.announce()

	moved := make(map[*group]bool)
	for _, g := range r.groups {
		was, is := old[g.key], r.status[g.key]
		if (was.State == vrrp.Master) != (is.State == vrrp.Master) {
			moved[g] = true
		}
		if is.Stalls > was.Stalls {
			c.cool()
			r.dirty = true
		}
		if is.Master.IsValid() && !was.Master.IsValid() && is.Takeovers > 0 {
			c.syncer.HandOver()
		}
	}
	if len(moved) == 0 {
		return
	}
	for addr, a := range c.addrs {
		if g := r.groupOf(addr); moved[g] {
			c.routing.unruled[addr] = true
			for key := range a.vips {
				if len(g.SNAT) > 0 || len(g.Addrs) > 0 {
					c.dirty[key] = true
				}
			}
		}
	}
}

// bindings returns the groups' addresses that are not those of VIPs.
func (c *Controller) bindings() map[int]bind.Link {
	links := make(map[int]bind.Link)
	for _, link := range slices.Concat(c.host.Links, c.host.Others) {
		if link.Missing {
			continue
		}
		for _, g := range c.roles.groups {
			for _, a := range g.Addrs {
				if addr := a.Prefix.Addr(); g.key == (vrrp.Key{}) || g.homes[addr] != link.Ifindex || c.addrs[addr] != nil {
					continue
				}
				if _, known := links[link.Ifindex]; !known {
					links[link.Ifindex] = bind.Link{Name: link.Name, MAC: link.MAC, Addrs: make(map[netip.Prefix]int)}
				}
				if links[link.Ifindex].Addrs[a.Prefix] = c.roles.term(g); c.roles.term(g) != 0 {
					c.roles.bound[a.Prefix.Addr()] = true
				}
			}
		}
	}
	return links
}
