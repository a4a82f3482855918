package ctrl

import (
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/internal/vrrp"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

var (
	addr = netip.MustParseAddr
	self = addr("192.0.2.2")

	resolved = nexthop.Path{Ifindex: 2, Source: self, MAC: [6]byte{2}}
	silent   = nexthop.Path{Ifindex: 2, Source: self, Silent: true}

	groupKey = vrrp.Key{ID: 7, Ifindex: 2}
)

func onePeer() *[]model.Peer {
	var peer model.Peer
	peer.Addr = addr("192.0.2.1")
	return &[]model.Peer{peer}
}

// An appliance is a loop on a machine with one link.
type appliance struct {
	*testing.T
	loop *loop
	out  *recorder
	now  time.Time
}

func newAppliance(t *testing.T) *appliance {
	log := slog.New(slog.DiscardHandler)
	a := &appliance{T: t, out: new(recorder), now: time.Unix(1000, 0)}
	a.loop = newLoop(a.now, a.out.outputs(t, log), log)
	link := nexthop.Link{Name: "eth0", Up: true, Addrs: []netip.Prefix{netip.PrefixFrom(self, 24)}}
	link.Ifindex = 2
	a.event(func() {
		a.loop.setHost(nexthop.Host{
			Links: []nexthop.Link{link},
			Addrs: []netip.Addr{self},
			Ports: nexthop.Ports{Free: []uint16{2000}, Outside: 30000},
		})
	})
	return a
}

// event runs one turn of the loop, and returns what that has published. More than one publication fails the test,
// and so does one that names a VIP twice or leaves one undecided.
func (a *appliance) event(happen func()) fastpath.Update {
	a.Helper()
	a.out.calls = nil
	a.out.updates = nil
	happen()
	a.loop.step(a.now)
	for v := range a.loop.vips.Stale() {
		a.Fatalf("%s is left for a later event", v.Key)
	}
	if len(a.out.updates) == 0 {
		return fastpath.Update{}
	}
	if len(a.out.updates) > 1 {
		a.Fatalf("one event has led to %v", a.out.calls)
	}
	seen := make(map[fastpath.Key]bool)
	for _, s := range a.out.updates[0].Services {
		if seen[s.Key] {
			a.Fatalf("%v is published twice", s.Key)
		}
		seen[s.Key] = true
	}
	return a.out.updates[0]
}

func (a *appliance) stage(m model.Change) (*change, fastpath.Update) {
	a.Helper()
	c := &change{Change: m, result: make(chan error, 1)}
	return c, a.event(func() { a.loop.stage(a.now, c) })
}

// setPaths reports one path for the backends with some numbers.
func (a *appliance) setPaths(path nexthop.Path, backends ...int) fastpath.Update {
	a.Helper()
	paths := make(map[netip.Addr]nexthop.Path)
	for _, n := range backends {
		paths[backend(n).Addr()] = path
	}
	return a.event(func() { a.loop.setNetwork(nexthop.Report{Paths: paths}) })
}

func (a *appliance) tick() fastpath.Update {
	a.Helper()
	a.now = a.now.Add(tickInterval)
	return a.event(func() { a.loop.tick(a.now) })
}

func (a *appliance) expectCalls(want string) {
	a.Helper()
	if got := strings.Join(a.out.calls, " "); got != want {
		a.Errorf("the drivers got %q, want %q", got, want)
	}
}

func backend(n int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(10 + n)}), 80)
}

// testVIP has no health check, so nothing is sent to its backends.
func testVIP(port uint16, backends ...int) model.VIP {
	v := model.VIP{Key: model.Key{Addr: netip.AddrPortFrom(addr("192.0.2.100"), port), Protocol: model.TCP}}
	v.Mode = model.DSR
	v.HealthCheck.Type = model.ProbeNone
	for _, n := range backends {
		v.Backends = append(v.Backends, model.Backend{Addr: backend(n), Weight: 1})
	}
	return v
}

// pairConfig is that of one of a pair: two VIPs with a backend each, under VRRP, BGP and flow sync.
func pairConfig() model.Change {
	return model.Change{
		Node:  new(model.Node),
		BGP:   &model.BGP{ASN: 64512},
		Peers: onePeer(),
		Groups: &[]model.VRRPGroup{{
			ID: 7, Priority: 200, Preempt: true, Version: 3, AdvertInterval: time.Second,
			Addrs: []model.VirtualAddr{{Prefix: netip.MustParsePrefix("192.0.2.100/24")}},
		}},
		FlowSync: &model.FlowSync{Port: 4000, Peers: []netip.AddrPort{
			netip.AddrPortFrom(self, 4000), netip.MustParseAddrPort("192.0.2.3:4000"),
		}},
		VIPs: []model.VIP{testVIP(80, 1), testVIP(443, 2)},
	}
}

// inService returns an appliance that has pairConfig, and its peer's flows.
func inService(t *testing.T) *appliance {
	a := newAppliance(t)
	a.stage(pairConfig())
	a.setPaths(resolved, 1, 2)
	a.event(func() { a.out.synced = true })
	return a
}

func TestAChangeIsPublishedOnceAndBeforeAnythingIsAnnounced(t *testing.T) {
	a := newAppliance(t)
	a.stage(pairConfig())
	u := a.setPaths(resolved, 1, 2)
	a.expectCalls("publish sync arp vrrp bgp")
	if len(u.Services) != 2 || u.Host == nil || u.Peers == nil {
		t.Errorf("the update lacks something: %+v", u)
	}
	if len(a.out.sync.Peers) != 1 {
		t.Errorf("flow sync has the peers %v, want only the other appliance", a.out.sync.Peers)
	}
	if len(a.out.bgp.Routes) > 0 || a.out.vrrp[groupKey].Preempt {
		t.Error("the appliance draws traffic before it has its peer's flows")
	}

	a.event(func() { a.out.synced = true })
	a.expectCalls("settle vrrp bgp")
	if len(a.out.bgp.Routes) != 1 || !a.out.vrrp[groupKey].Preempt {
		t.Error("the appliance draws no traffic, though it has its peer's flows")
	}
}

func TestOnlyANewPeerOrKeyInterruptsPreemption(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*model.FlowSync)
		want bool
	}{
		"the same settings": {func(*model.FlowSync) {}, true},
		"no peers":          {func(s *model.FlowSync) { s.Peers = nil }, true},
		"a new key":         {func(s *model.FlowSync) { s.Key = "new" }, false},
		"a new peer":        {func(s *model.FlowSync) { s.Peers = append(s.Peers, backend(9)) }, false},
	} {
		a := inService(t)
		config := pairConfig()
		c.edit(config.FlowSync)
		a.stage(config)
		if got := a.out.vrrp[groupKey].Preempt; got != c.want {
			t.Errorf("after a reload with %s, Preempt is %t", name, got)
		}
	}
}

func TestABackendThatIsAPeerIsNeverPublishedAsUsable(t *testing.T) {
	a := newAppliance(t)
	config := pairConfig()
	config.FlowSync.Peers = []netip.AddrPort{backend(1)}
	config.VIPs = config.VIPs[:1]
	a.stage(config)
	if u := a.setPaths(resolved, 1); u.Services[0].Backends[0].Usable || len(u.Peers) != 1 {
		t.Errorf("got %+v", u)
	}
}

func TestWorkFollowsWhatChanged(t *testing.T) {
	a := inService(t)
	many := model.Change{}
	for port := range uint16(1000) {
		many.VIPs = append(many.VIPs, testVIP(1000+port, 2))
	}
	a.stage(many)

	a.tick()
	if len(a.out.updates) > 0 {
		t.Error("a tick without news has published")
	}
	if u := a.setPaths(silent, 1); len(u.Services) != 1 || u.Host != nil {
		t.Errorf("news of one VIP's backend has published %d services, and the host %v", len(u.Services), u.Host)
	}
	_, u := a.stage(model.Change{VIPs: []model.VIP{testVIP(1000, 1, 2)}, Removed: []model.Key{testVIP(1001).Key}})
	if len(u.Services) != 1 || len(u.Removed) != 1 || u.Host != nil {
		t.Errorf("an edit and a removal have published %d services and %d removals", len(u.Services), len(u.Removed))
	}
}

func keepsFlows(u fastpath.Update) (n int) {
	for _, s := range u.Services {
		if s.Backends[0].Draining {
			n++
		}
	}
	return n
}

// The event changes a backend's state, that begins a recovery, and that changes every service.
func TestTheEventThatBeginsOrEndsARecoveryIsPublishedOnce(t *testing.T) {
	a := inService(t)
	a.out.alone = true
	if u := a.setPaths(silent, 1); len(u.Services) != 1 || keepsFlows(u) != 0 {
		t.Errorf("with one backend lost: %+v", u.Services)
	}
	if u := a.setPaths(silent, 2); keepsFlows(u) != 2 || a.out.vrrp[groupKey].Priority != 1 {
		t.Errorf("with both lost, at priority %d: %+v", a.out.vrrp[groupKey].Priority, u.Services)
	}
	a.now = a.now.Add(time.Minute)
	if u := a.setPaths(resolved, 2); len(u.Services) != 2 || keepsFlows(u) != 0 {
		t.Errorf("with one back: %+v", u.Services)
	}
}

func TestTheEndOfAFaultOrAStallIsPublishedOnce(t *testing.T) {
	for name, happen := range map[string]func(*appliance) fastpath.Update{
		"fault": func(a *appliance) fastpath.Update {
			a.event(func() { a.out.faults = []string{"a worker is stuck"} })
			return a.event(func() { a.out.faults = nil })
		},
		"stall": func(a *appliance) fastpath.Update {
			return a.event(func() { a.loop.setRoles(a.now, map[vrrp.Key]vrrp.Status{groupKey: {Stalls: 1}}) })
		},
	} {
		a := inService(t)
		a.setPaths(silent, 1)
		if u := happen(a); keepsFlows(u) != 1 || a.out.synced {
			t.Errorf("after a %s, with synced %t: %+v", name, a.out.synced, u.Services)
		}
	}
}

func TestAChangeWaitsForItsBackendsButNotForEver(t *testing.T) {
	a := inService(t)
	c, _ := a.stage(model.Change{VIPs: []model.VIP{testVIP(80, 3, 4)}})
	a.setPaths(resolved, 3)
	if len(c.result) > 0 || a.loop.vips.Backends() != 2 {
		t.Fatal("it is committed while a backend is pending")
	}
	if u := a.setPaths(silent, 4); len(u.Services) != 1 || len(c.result) == 0 {
		t.Fatal("it is not committed, though all is known")
	}

	c, _ = a.stage(model.Change{VIPs: []model.VIP{testVIP(80, 5)}})
	a.event(func() { a.now = a.now.Add(settleLimit - 1) })
	if len(c.result) > 0 {
		t.Fatal("it is committed early")
	}
	if u := a.event(func() { a.now = a.now.Add(1) }); len(u.Services) != 1 || len(c.result) == 0 {
		t.Fatal("it is not committed in time")
	}
}

// A pool's address outside the subnets is answered for by ARP only while BGP does not announce it.
func TestKeepingAVIPFromAllPeersRenewsTheARPAnswers(t *testing.T) {
	a := inService(t)
	v := testVIP(80, 1)
	v.Addr = netip.MustParseAddrPort("203.0.113.7:80")
	v.Origin = "service shop/web"
	a.stage(model.Change{VIPs: []model.VIP{v}})

	for _, never := range []bool{true, false} {
		v.Route.Never = never
		a.stage(model.Change{VIPs: []model.VIP{v}})
		if got := a.loop.neighbours.Everywhere(v.Addr.Addr()); got != never {
			t.Errorf("with Never %t, it is answered for: %t", never, got)
		}
	}
}

// Renewing the answers walks all addresses, and in a pool without BGP every VIP is kept from all peers.
func TestOnlyAPortThatChangesItsAddressesAnswersRenewsThem(t *testing.T) {
	port := func(number uint16, never bool) model.VIP {
		v := testVIP(number, 1)
		v.Addr = netip.AddrPortFrom(addr("203.0.113.7"), number)
		v.Origin = "service shop/web"
		v.Route.Never = never
		return v
	}
	a := inService(t)
	a.stage(model.Change{VIPs: []model.VIP{port(80, false)}})

	for _, c := range []struct {
		name   string
		change model.Change
		renews bool
	}{
		{"a first port off BGP", model.Change{VIPs: []model.VIP{port(81, true)}}, true},
		{"a second one", model.Change{VIPs: []model.VIP{port(82, true)}}, false},
		{"removing one of the two", model.Change{Removed: []model.Key{port(81, true).Key}}, false},
		{"removing the last", model.Change{Removed: []model.Key{port(82, true).Key}}, true},
	} {
		a.stage(c.change)
		if got := slices.Contains(a.out.calls, "arp"); got != c.renews {
			t.Errorf("after %s, the drivers got %v", c.name, a.out.calls)
		}
	}
}
