package decide

import (
	"fmt"
	"net/netip"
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

	up       = Observation{Path: direct, Verdict: passing}
	down     = Observation{Path: direct, Verdict: failing}
	unprobed = Observation{Path: direct}
)

func testVIP(mode model.Mode, backends int) model.VIP {
	v := model.VIP{Key: model.Key{Addr: netip.MustParseAddrPort("192.0.2.100:80"), Protocol: model.TCP}, Mode: mode}
	v.HealthCheck.Type = model.ProbeTCP
	for i := range backends {
		backend := netip.MustParseAddrPort(fmt.Sprintf("192.0.2.%d:80", 11+i))
		v.Backends = append(v.Backends, model.Backend{Addr: backend, Weight: 1})
	}
	return v
}

func decide(v model.VIP, node model.Node, host nexthop.Host, seen []Observation) (fastpath.Service, []Judgement) {
	d := Service(v, node, host, seen)
	return d.Service, d.Judgements
}

func TestWhichBackendsAreUsed(t *testing.T) {
	routed, silent, sourceless := up, down, up
	routed.Path.Gateway = addr("192.0.2.1")
	silent.Path.MAC = [6]byte{}
	silent.Path.Silent = true
	sourceless.Path.Source = netip.Addr{}
	noRoute := Observation{Path: nexthop.Path{NoRoute: "none"}, Verdict: passing}

	for want, c := range map[string]struct {
		mode model.Mode
		seen []Observation
	}{
		"healthy* unhealthy pending":   {model.FullNAT, []Observation{up, down, unprobed}},
		"unhealthy pending*":           {model.FullNAT, []Observation{down, unprobed}},
		"unhealthy":                    {model.FullNAT, []Observation{down}},
		"healthy* pending":             {model.FullNAT, []Observation{routed, {Verdict: passing}}},
		"unreachable unreachable":      {model.FullNAT, []Observation{silent, sourceless}},
		"unreachable healthy*":         {model.DSR, []Observation{routed, sourceless}},
		"unreachable healthy* pending": {model.DSR, []Observation{noRoute, up, {}}},
	} {
		service, judged := decide(testVIP(c.mode, len(c.seen)), model.Node{}, host, c.seen)
		var got []string
		for i, j := range judged {
			got = append(got, string(j.State)+map[bool]string{true: "*"}[service.Backends[i].Usable])
			if (j.State == Healthy) != (j.Reason == "") {
				t.Errorf("%s: %s with the reason %q", want, j.State, j.Reason)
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
		service, _ := decide(testVIP(model.FullNAT, 1), model.Node{SNAT: snat}, host, []Observation{up})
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

func TestWhatTheSourceKnowsComesBeforeTheProbe(t *testing.T) {
	taken := Observation{Path: direct, Verdict: passing, Taken: true}
	drained := Observation{Path: direct, Drained: true}
	unresolved := Observation{Verdict: passing}
	for want, c := range map[string]struct {
		readiness [2]model.Readiness
		seen      []Observation
	}{
		"healthy* draining":   {[2]model.Readiness{model.Ready, model.Draining}, []Observation{up, up}},
		"unready draining*":   {[2]model.Readiness{model.Unready, model.Draining}, []Observation{up, unprobed}},
		"unhealthy draining*": {[2]model.Readiness{model.Ready, model.Draining}, []Observation{down, up}},
		"draining* pending":   {[2]model.Readiness{model.Draining, model.Ready}, []Observation{up, unresolved}},
		"unreachable unready": {[2]model.Readiness{model.Ready, model.Unready}, []Observation{taken, up}},
		"drained unhealthy":   {[2]model.Readiness{model.Draining, model.Ready}, []Observation{drained, down}},
	} {
		v := testVIP(model.FullNAT, 2)
		v.Backends[0].Readiness, v.Backends[1].Readiness = c.readiness[0], c.readiness[1]
		service, judged := decide(v, model.Node{}, host, c.seen)
		var got []string
		for i, j := range judged {
			got = append(got, string(j.State)+map[bool]string{true: "*"}[service.Backends[i].Usable])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestAVIPFailsOpenOnlyToBackendsThatFailAnImplicitProbe(t *testing.T) {
	drained := Observation{Path: direct, Verdict: failing, Drained: true}
	noRoute := Observation{Path: nexthop.Path{NoRoute: "none"}, Verdict: failing}
	for want, c := range map[string]struct {
		implicit bool
		second   model.Readiness
		seen     []Observation
	}{
		"unhealthy* unhealthy*":  {true, model.Ready, []Observation{down, down}},
		"unhealthy unhealthy":    {false, model.Ready, []Observation{down, down}},
		"unhealthy healthy*":     {true, model.Ready, []Observation{down, up}},
		"unhealthy draining*":    {true, model.Draining, []Observation{down, up}},
		"unhealthy* unready":     {true, model.Unready, []Observation{down, down}},
		"unhealthy* pending*":    {true, "", []Observation{down, unprobed}},
		"unhealthy* drained":     {true, model.Ready, []Observation{down, drained}},
		"unhealthy* unreachable": {true, model.Ready, []Observation{down, noRoute}},
	} {
		v := testVIP(model.FullNAT, 2)
		v.HealthCheck.Implicit, v.Backends[1].Readiness = c.implicit, c.second
		service, judged := decide(v, model.Node{}, host, c.seen)
		var got []string
		for i, j := range judged {
			usable := service.Backends[i].Usable
			got = append(got, string(j.State)+map[bool]string{true: "*"}[usable])
			if strings.Contains(j.Reason, "used all the same") != (usable && j.State == Unhealthy) {
				t.Errorf("%s: %s with the reason %q", want, j.State, j.Reason)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestOnlyTheRefusalOfAnImplicitProbeShowsThatABackendIsWithinReach(t *testing.T) {
	for _, c := range []struct{ implicit, refused bool }{{true, true}, {true, false}, {false, true}} {
		v := testVIP(model.FullNAT, 1)
		v.HealthCheck.Implicit = c.implicit
		seen := Observation{Path: direct, Verdict: health.Verdict{Known: true, Refused: c.refused}}
		tally := TallyOf(v, Service(v, model.Node{}, host, []Observation{seen}).Judgements)

		want := 0
		if c.implicit && c.refused {
			want = 1
		}
		if tally.ClosedPorts() != want || tally.Answered() != want {
			t.Errorf("%+v: got %+v", c, tally)
		}
	}
}

func TestFailingBackendsKeepAllTheirFlowsOnlyWhenAsked(t *testing.T) {
	v := testVIP(model.FullNAT, 4)
	v.Backends[3].Readiness = model.Unready
	d := Service(v, model.Node{}, host, []Observation{up, down, {Path: nexthop.Path{NoRoute: "none"}}, up})
	expect := func(want ...bool) {
		t.Helper()
		for i, b := range d.Service.Backends {
			if b.Draining != want[i] {
				t.Errorf("the %s backend: Draining is %t", d.Judgements[i].State, b.Draining)
			}
		}
	}
	expect(false, false, false, false)
	d.KeepFlows()
	expect(false, true, true, false)
}

func TestABackendIsPendingWhileItsSourcePortsAreTaken(t *testing.T) {
	for ports, want := range map[PortSupply]string{
		PortsReady:   "healthy [{192.0.2.2 true}]",
		PortsAwaited: "pending [{192.0.2.2 true}]",
		PortsUnsafe:  "pending []",
		PortsLacking: "unreachable []",
	} {
		seen := Observation{Path: direct, Verdict: passing, Ports: ports}
		service, judged := decide(testVIP(model.FullNAT, 1), model.Node{}, host, []Observation{seen})
		if got := fmt.Sprint(judged[0].State, " ", service.Backends[0].Sources); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
