package ctrl

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/weir-lb/weir/ctrl/internal/health"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

var (
	addr = netip.MustParseAddr
	self = addr("192.0.2.2")
	host = nexthop.Host{Addrs: []netip.Addr{self}}

	direct  = nexthop.Path{Ifindex: 2, Source: self, MAC: [6]byte{2}}
	passing = health.Verdict{Known: true, Healthy: true}
	failing = health.Verdict{Known: true, Reason: "refused"}
)

func testVIP(mode model.Mode, backends int) model.VIP {
	v := model.VIP{Key: model.Key{Addr: netip.MustParseAddrPort("192.0.2.100:80"), Protocol: model.TCP}, Mode: mode}
	v.HealthCheck.Type = model.ProbeTCP
	for i := range backends {
		v.Backends = append(v.Backends, model.Backend{Addr: netip.MustParseAddrPort(fmt.Sprintf("192.0.2.%d:80", 11+i)), Weight: 1})
	}
	return v
}

func TestWhichBackendsAreUsed(t *testing.T) {
	routed, silent, sourceless := direct, direct, direct
	routed.Gateway = addr("192.0.2.1")
	silent.MAC, silent.Silent = [6]byte{}, true
	sourceless.Source = netip.Addr{}

	for want, c := range map[string]struct {
		mode model.Mode
		seen []observation
	}{
		"healthy* unhealthy pending":   {model.FullNAT, []observation{{path: direct, verdict: passing}, {path: direct, verdict: failing}, {path: direct}}},
		"unhealthy pending*":           {model.FullNAT, []observation{{path: direct, verdict: failing}, {path: direct}}},
		"unhealthy":                    {model.FullNAT, []observation{{path: direct, verdict: failing}}},
		"healthy* pending":             {model.FullNAT, []observation{{path: routed, verdict: passing}, {verdict: passing}}},
		"unreachable unreachable":      {model.FullNAT, []observation{{path: silent, verdict: failing}, {path: sourceless, verdict: passing}}},
		"unreachable healthy*":         {model.DSR, []observation{{path: routed, verdict: passing}, {path: sourceless, verdict: passing}}},
		"unreachable healthy* pending": {model.DSR, []observation{{path: nexthop.Path{NoRoute: "none"}, verdict: passing}, {path: direct, verdict: passing}, {}}},
	} {
		service, judged := decide(testVIP(c.mode, len(c.seen)), model.Node{}, host, c.seen)
		var got []string
		for i, j := range judged {
			got = append(got, string(j.state)+map[bool]string{true: "*"}[service.Backends[i].Usable])
			if (j.state == Healthy) != (j.reason == "") {
				t.Errorf("%s: %s with the reason %q", want, j.state, j.reason)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestSourcesAreTheListedOnesOfTheFamilyOrElseThePaths(t *testing.T) {
	for want, snat := range map[string][]netip.Addr{
		"[{192.0.2.2 true}]":                   {addr("2001:db8::8")},
		"[{192.0.2.8 false} {192.0.2.2 true}]": {addr("192.0.2.8"), addr("2001:db8::8"), self},
	} {
		service, _ := decide(testVIP(model.FullNAT, 1), model.Node{SNAT: snat}, host, []observation{{path: direct, verdict: passing}})
		if got := fmt.Sprint(service.Backends[0].Sources); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAVIPsLimitReplacesTheNodes(t *testing.T) {
	node, v := model.Node{RateLimit: model.RateLimit{PerSecond: 1, Burst: 2}}, testVIP(model.DSR, 0)
	expect := func(want fastpath.Limit) {
		t.Helper()
		if service, _ := decide(v, node, host, nil); service.Limit != want {
			t.Errorf("got %v, want %v", service.Limit, want)
		}
	}
	expect(fastpath.Limit{PerSecond: 1, Burst: 2})
	v.RateLimit = &model.RateLimit{PerSecond: 3, Burst: 4}
	expect(fastpath.Limit{Scope: "192.0.2.100:80/tcp", PerSecond: 3, Burst: 4})
	v.Group = "web"
	expect(fastpath.Limit{Scope: "web", PerSecond: 3, Burst: 4})
}

func TestOnlyAddressesOnALiveLinkThatTheKernelLacksAreAnswered(t *testing.T) {
	link := nexthop.Link{Up: true, Addrs: []netip.Prefix{netip.MustParsePrefix("192.0.2.2/24")}}
	addrs := []netip.Addr{self, addr("192.0.2.100"), addr("203.0.113.1")}
	if got := fmt.Sprint(answerable(link, addrs, new(roles))); got != "map[192.0.2.100:1]" {
		t.Error(got)
	}
	if link.Up = false; len(answerable(link, addrs, new(roles))) > 0 {
		t.Error("answered on a link that is down")
	}
}

func TestWarnings(t *testing.T) {
	host := nexthop.Host{
		Links: []nexthop.Link{{Addrs: []netip.Prefix{netip.MustParsePrefix("192.0.2.2/24")}}},
		Addrs: []netip.Addr{self}, Ports: nexthop.Ports{Ephemeral: []uint16{40000}},
	}
	var vips []model.Key
	for _, vip := range []string{"192.0.2.2:443", "192.0.2.2:40000", "192.0.2.100:40000"} {
		vips = append(vips, model.Key{Addr: netip.MustParseAddrPort(vip), Protocol: model.UDP})
	}
	got := hostWarnings(model.Node{SNAT: []netip.Addr{self, addr("192.0.2.8"), addr("203.0.113.8")}}, slices.Values(vips), host)
	if len(got) != 2 || !strings.Contains(got[0], "203.0.113.8") || !strings.Contains(got[1], "192.0.2.2:40000/udp") {
		t.Errorf("%q", got)
	}
}

func TestWhatTheSourceKnowsComesBeforeTheProbe(t *testing.T) {
	up, down := observation{path: direct, verdict: passing}, observation{path: direct, verdict: failing}
	for want, c := range map[string]struct {
		readiness [2]model.Readiness
		seen      []observation
	}{
		"healthy* draining":   {[2]model.Readiness{model.Ready, model.Draining}, []observation{up, up}},
		"unready draining*":   {[2]model.Readiness{model.Unready, model.Draining}, []observation{up, {path: direct}}},
		"unhealthy draining*": {[2]model.Readiness{model.Ready, model.Draining}, []observation{down, up}},
		"draining* pending":   {[2]model.Readiness{model.Draining, model.Ready}, []observation{up, {verdict: passing}}},
		"unreachable unready": {[2]model.Readiness{model.Ready, model.Unready}, []observation{{path: direct, verdict: passing, taken: true}, up}},
		"drained unhealthy":   {[2]model.Readiness{model.Draining, model.Ready}, []observation{{path: direct, drained: true}, down}},
	} {
		v := testVIP(model.FullNAT, 2)
		v.Backends[0].Readiness, v.Backends[1].Readiness = c.readiness[0], c.readiness[1]
		service, judged := decide(v, model.Node{}, host, c.seen)
		var got []string
		for i, j := range judged {
			got = append(got, string(j.state)+map[bool]string{true: "*"}[service.Backends[i].Usable])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestAVIPFailsOpenOnlyToBackendsThatFailAnImplicitProbe(t *testing.T) {
	up, down := observation{path: direct, verdict: passing}, observation{path: direct, verdict: failing}
	for want, c := range map[string]struct {
		implicit bool
		second   model.Readiness
		seen     []observation
	}{
		"unhealthy* unhealthy*":  {true, model.Ready, []observation{down, down}},
		"unhealthy unhealthy":    {false, model.Ready, []observation{down, down}},
		"unhealthy healthy*":     {true, model.Ready, []observation{down, up}},
		"unhealthy draining*":    {true, model.Draining, []observation{down, up}},
		"unhealthy* unready":     {true, model.Unready, []observation{down, down}},
		"unhealthy* pending*":    {true, "", []observation{down, {path: direct}}},
		"unhealthy* drained":     {true, model.Ready, []observation{down, {path: direct, verdict: failing, drained: true}}},
		"unhealthy* unreachable": {true, model.Ready, []observation{down, {path: nexthop.Path{NoRoute: "none"}, verdict: failing}}},
	} {
		v := testVIP(model.FullNAT, 2)
		v.HealthCheck.Implicit, v.Backends[1].Readiness = c.implicit, c.second
		service, judged := decide(v, model.Node{}, host, c.seen)
		var got []string
		for i, j := range judged {
			usable := service.Backends[i].Usable
			got = append(got, string(j.state)+map[bool]string{true: "*"}[usable])
			if strings.Contains(j.reason, "used all the same") != (usable && j.state == Unhealthy) {
				t.Errorf("%s: %s with the reason %q", want, j.state, j.reason)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestOnlyTheRefusalOfAnImplicitProbeShowsThatABackendIsWithinReach(t *testing.T) {
	for _, c := range []struct{ implicit, refused bool }{{true, true}, {true, false}, {false, true}} {
		v := &vip{VIP: testVIP(model.FullNAT, 1), probed: true}
		v.HealthCheck.Implicit = c.implicit
		seen := observation{path: direct, verdict: health.Verdict{Known: true, Refused: c.refused}}
		_, judged := decide(v.VIP, model.Node{}, host, []observation{seen})
		v.judged = map[netip.AddrPort]judgement{v.Backends[0].Addr: judged[0]}
		v.tally = tallyOf(judged)
		r := recovery{tally: make(map[BackendState]int)}
		r.count(v, +1)

		reached, announced := c.implicit && c.refused, rule([]*vip{v}, nil).withdrawn == ""
		if announced != reached || r.blind() == reached {
			t.Errorf("%+v: announced is %t, and blind is %t", c, announced, r.blind())
		}
	}
}

func TestABackendIsPendingWhileItsSourcePortsAreTaken(t *testing.T) {
	for ports, want := range map[portSupply]string{
		portsReady:   "healthy [{192.0.2.2 true}]",
		portsAwaited: "pending [{192.0.2.2 true}]",
		portsUnsafe:  "pending []",
		portsLacking: "unreachable []",
	} {
		service, judged := decide(testVIP(model.FullNAT, 1), model.Node{}, host, []observation{{path: direct, verdict: passing, ports: ports}})
		if got := fmt.Sprint(judged[0].state, " ", service.Backends[0].Sources); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
