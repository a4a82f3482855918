package advertise

import (
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/bgp"
	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/internal/decide"
	"github.com/weir-lb/weir/ctrl/internal/ha"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/internal/placement"
	"github.com/weir-lb/weir/ctrl/internal/vrrp"
	"github.com/weir-lb/weir/ctrl/model"
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix
	start  = time.Unix(1000, 0)

	eth0 = link(2, "192.0.2.2/24")
	eth1 = link(3, "198.51.100.2/24")

	healthy   = decide.Judgement{State: decide.Healthy}
	unhealthy = decide.Judgement{State: decide.Unhealthy}
)

func link(ifindex int, own string) nexthop.Link {
	l := nexthop.Link{Up: true, Addrs: []netip.Prefix{prefix(own)}}
	l.Ifindex = ifindex
	return l
}

func onePeer() *[]model.Peer {
	var peer model.Peer
	peer.Addr = addr("192.0.2.1")
	return &[]model.Peer{peer}
}

// An appliance is in service on two links, and has one BGP peer.
type appliance struct {
	*testing.T
	View
	routes *Routes
	now    time.Time
	flows  uint64
	told   bgp.State
}

func newAppliance(t *testing.T) *appliance {
	log := slog.New(slog.DiscardHandler)
	a := &appliance{T: t, now: start}
	a.View = View{
		VIPs:        catalog.New(log),
		Host:        nexthop.Host{Links: []nexthop.Link{eth0, eth1}},
		Roles:       ha.Roles{Layout: new(placement.Layout)},
		HasBGPPeers: true,
		Joined:      true,
	}
	a.routes = NewRoutes(func(model.Key, netip.AddrPort) uint64 { return a.flows }, log)
	a.configure(model.Change{
		BGP:   &model.BGP{ASN: 64512, DrainDelay: 5 * time.Second},
		Peers: onePeer(),
	})
	return a
}

func (a *appliance) configure(c model.Change) { a.routes.Configure(a.now, c, a.VIPs) }

func vipAt(address string) model.VIP {
	key := model.Key{Addr: netip.AddrPortFrom(addr(address), 80), Protocol: model.TCP}
	return model.VIP{Key: key, Mode: model.FullNAT}
}

// put serves a VIP with a backend for each judgement.
func (a *appliance) put(v model.VIP, judgements ...decide.Judgement) {
	for i := range judgements {
		v.Backends = append(v.Backends, model.Backend{Addr: netip.AddrPortFrom(addr("192.0.2.11"), uint16(1+i))})
	}
	a.VIPs.Put(v)
	a.VIPs.Record(a.VIPs.Get(v.Key), judgements)
	a.routes.Reconsider(v.Addr.Addr())
}

// join gives the appliance a role in one VRRP group, which lists some addresses.
func (a *appliance) join(role vrrp.State, virtual ...string) {
	g := model.VRRPGroup{ID: 7, Priority: 100, Version: 3, AdvertInterval: time.Second}
	for _, p := range virtual {
		g.Addrs = append(g.Addrs, model.VirtualAddr{Prefix: prefix(p)})
	}
	a.place(role, g)
}

func (a *appliance) place(role vrrp.State, g model.VRRPGroup) {
	in := placement.Input{Groups: []model.VRRPGroup{g}, Host: a.Host, VIPs: a.VIPs, HasBGPPeers: a.HasBGPPeers}
	a.Roles = ha.Roles{Layout: placement.Place(in), Status: make(map[vrrp.Key]vrrp.Status)}
	for _, placed := range a.Roles.Groups {
		a.Roles.Status[placed.Key] = vrrp.Status{State: role, Epoch: 4}
	}
}

func (a *appliance) advance() (changed bool) {
	state, changed := a.routes.Advance(a.now, a.View)
	if changed {
		a.told = state
	}
	return changed
}

func (a *appliance) expectRoutes(want string) {
	a.Helper()
	a.advance()
	if got := fmt.Sprint(slices.SortedFunc(maps.Keys(a.told.Routes), netip.Addr.Compare)); got != want {
		a.Errorf("the speaker has routes to %s, want %s", got, want)
	}
}

// expectWithdrawn is for an appliance whose one VIP is on 203.0.113.1.
func (a *appliance) expectWithdrawn(why string) {
	a.Helper()
	a.expectRoutes("[]")
	if _, got := a.routes.Route(addr("203.0.113.1")); !strings.Contains(got, why) {
		a.Errorf("the reason is %q, want %q", got, why)
	}
}

func TestWhichBackendsAreWorthARoute(t *testing.T) {
	silent := decide.Judgement{State: decide.Unhealthy, Fallback: true}
	closed := decide.Judgement{State: decide.Unhealthy, Fallback: true, PortClosed: true}
	for name, c := range map[string]struct {
		options  model.RouteOptions
		backends []decide.Judgement
		want     string
	}{
		"one healthy":       {backends: []decide.Judgement{unhealthy, healthy}},
		"one draining":      {backends: []decide.Judgement{{State: decide.Draining}}},
		"a closed port":     {backends: []decide.Judgement{closed}},
		"a silent fallback": {backends: []decide.Judgement{silent}, want: "no backend"},
		"none healthy":      {backends: []decide.Judgement{unhealthy}, want: "no backend"},
		"always":            {options: model.RouteOptions{Always: true}},
		"never":             {model.RouteOptions{Never: true}, []decide.Judgement{healthy}, "its pool allows it no peer"},
		"just enough":       {model.RouteOptions{MinHealthy: 2}, []decide.Judgement{healthy, healthy}, ""},
		"too few":           {model.RouteOptions{MinHealthy: 2}, []decide.Judgement{healthy, unhealthy}, "1 of the 2"},
		"an unknown peer": {
			model.RouteOptions{Peers: []netip.Addr{addr("192.0.2.9")}}, []decide.Judgement{healthy}, "does not have",
		},
	} {
		a := newAppliance(t)
		v := vipAt("203.0.113.1")
		v.Route = c.options
		a.put(v, c.backends...)
		a.advance()
		if _, got := a.routes.Route(v.Addr.Addr()); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: withdrawn for %q, want %q", name, got, c.want)
		}
	}
}

func TestSharersOfAnAddressKeepEachOthersLimits(t *testing.T) {
	limited := func(peers ...string) *catalog.VIP {
		v := &catalog.VIP{VIP: model.VIP{Route: model.RouteOptions{Always: true}}}
		for _, peer := range peers {
			v.Route.Peers = append(v.Route.Peers, netip.MustParseAddr(peer))
		}
		return v
	}
	for want, vips := range map[string][]*catalog.VIP{
		"[]":    {limited(), limited()},
		"[::1]": {limited(), limited("::1")},
		"[::2]": {limited("::1", "::2"), limited(), limited("::2", "::3")},
		"[]its VIPs are limited to different peers; name the same ones": {limited("::1"), limited("::2"), limited("::2")},
	} {
		if r := rule(vips, nil); fmt.Sprint(r.route.Peers, r.withdrawn) != want {
			t.Errorf("got %+v, want %s", r, want)
		}
	}
}

func TestTheSpeakerIsToldOnlyOfADifference(t *testing.T) {
	a := newAppliance(t)
	v := vipAt("203.0.113.1")
	a.put(v, healthy, healthy)
	a.expectRoutes("[203.0.113.1]")

	a.put(v, healthy, unhealthy)
	if a.advance() {
		t.Error("the speaker is told again of a route that has not changed")
	}
	a.Host.Links[1].Up = false
	if !a.advance() || a.told.Links[1].Up {
		t.Error("the speaker is not told of a link that is down")
	}
	a.VIPs.Remove(v.Key)
	a.routes.Reconsider(v.Addr.Addr())
	a.expectRoutes("[]")
}

func TestNoRouteIsAnnouncedThatCannotBeForwarded(t *testing.T) {
	a := newAppliance(t)
	a.put(vipAt("203.0.113.1"), healthy)
	a.Joined = false
	a.expectWithdrawn("peers' flows")
	if !a.told.Loading {
		t.Error("the speaker would end a graceful restart before the routes have come")
	}
	a.Joined = true
	a.expectRoutes("[203.0.113.1]")
	a.Faulty = true
	a.expectWithdrawn("not ready")
	a.Faulty = false
	a.expectRoutes("[203.0.113.1]")
}

func TestTheSpeakerKnowsWhetherMoreRoutesMayCome(t *testing.T) {
	for state, want := range map[decide.State][2]bool{
		decide.Pending:   {true, true},
		decide.Unhealthy: {false, true},
		decide.Healthy:   {false, false},
	} {
		a := newAppliance(t)
		a.put(vipAt("203.0.113.1"), decide.Judgement{State: state})
		a.advance()
		if got := [2]bool{a.told.Loading, a.told.Unserved}; got != want {
			t.Errorf("with a %s backend, Loading and Unserved are %v, want %v", state, got, want)
		}
	}
}

func TestADrainDepreferencesRoutesBeforeItWithdrawsThem(t *testing.T) {
	a := newAppliance(t)
	a.put(vipAt("203.0.113.1"), healthy)
	a.configure(model.Change{Drained: new(true)})
	a.now = start.Add(5*time.Second - 1)
	a.expectRoutes("[203.0.113.1]")
	if !a.told.Draining || a.routes.Phase() != Departing {
		t.Errorf("within the delay, the phase is %q and Draining is %t", a.routes.Phase(), a.told.Draining)
	}

	a.configure(model.Change{Drained: new(true)}) // a repeated order does not start the delay again
	a.now = start.Add(5 * time.Second)
	a.expectWithdrawn("drained")
	a.configure(model.Change{BGP: &model.BGP{ASN: 64512, DrainDelay: time.Hour}})
	a.expectWithdrawn("drained")

	a.configure(model.Change{Drained: new(false)})
	a.expectRoutes("[203.0.113.1]")
	if a.told.Draining {
		t.Error("the routes still ask not to be used")
	}
}

func TestAnApplianceThatStartsDrainedAnnouncesNothing(t *testing.T) {
	a := newAppliance(t)
	a.configure(model.Change{Peers: new([]model.Peer)})
	a.put(vipAt("203.0.113.1"), healthy)
	a.configure(model.Change{Drained: new(true), Peers: onePeer()})
	a.expectWithdrawn("drained")
}

func TestARouteStaysUntilTheFlowsOfADrainedBackendEnd(t *testing.T) {
	a := newAppliance(t)
	a.flows = 1
	a.put(vipAt("203.0.113.1"), decide.Judgement{State: decide.Drained})
	a.put(vipAt("203.0.113.2"), unhealthy)
	a.expectRoutes("[203.0.113.1]")
	a.flows = 0
	a.routes.Tick()
	a.expectRoutes("[]")
}

func TestOnlyTheMasterAnnouncesANATVIP(t *testing.T) {
	for role, want := range map[vrrp.State]string{
		vrrp.Master: "[192.0.2.100 192.0.2.101]",
		vrrp.Backup: "[192.0.2.101]",
	} {
		a := newAppliance(t)
		nat := vipAt("192.0.2.100")
		nat.Mode = model.NAT
		a.put(nat, healthy)
		a.put(vipAt("192.0.2.101"), healthy)
		a.join(role, "192.0.2.100/24", "192.0.2.101/24")
		a.expectRoutes(want)
	}
}
