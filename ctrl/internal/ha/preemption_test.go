package ha

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/decide"
	"github.com/weir-lb/weir/ctrl/internal/placement"
	"github.com/weir-lb/weir/ctrl/internal/vrrp"
	"github.com/weir-lb/weir/ctrl/model"
)

var key = vrrp.Key{ID: 7, Ifindex: 2}

// How an appliance stands in a group whose priority is 200, and which preempts.
const (
	ineligible = "ineligible"
	waiting    = "priority 200"
	preempting = "priority 200, preempts"
	last       = "priority 1"
)

// An appliance has one group, and at first all that it needs to preempt.
type appliance struct {
	*testing.T
	*Machine
	Facts
	now     time.Time
	spec    vrrp.Spec // as the router has it
	actions Actions   // the latest
}

func newAppliance(t *testing.T) *appliance {
	a := &appliance{T: t, now: time.Unix(1000, 0)}
	a.Machine = New(a.now, slog.New(slog.DiscardHandler))
	a.Facts = Facts{Configured: true, HasVIPs: true, Synced: true, Backends: probed(decide.Healthy)}
	a.setGroup(func(*placement.Group) {})
	return a
}

func (a *appliance) setGroup(edit func(*placement.Group)) {
	g := &placement.Group{Key: key}
	g.VRRPGroup = model.VRRPGroup{ID: 7, Priority: 200, Preempt: true, AdvertInterval: 100 * time.Millisecond}
	edit(g)
	a.SetLayout(&placement.Layout{Groups: []*placement.Group{g}})
}

func tally(check model.HealthCheck, states []decide.State) decide.Tally {
	var judgements []decide.Judgement
	for _, state := range states {
		judgements = append(judgements, decide.Judgement{State: state})
	}
	return decide.TallyOf(model.VIP{HealthCheck: check}, judgements)
}

func probed(states ...decide.State) decide.Tally {
	return tally(model.HealthCheck{Type: model.ProbeTCP}, states)
}

// withUnprobed adds a healthy backend that has no health check.
func withUnprobed(t decide.Tally) decide.Tally {
	t.Replace(decide.Tally{}, tally(model.HealthCheck{Type: model.ProbeNone}, []decide.State{decide.Healthy}))
	return t
}

func (a *appliance) wait(d time.Duration) { a.now = a.now.Add(d) }

func (a *appliance) advance() {
	a.actions = a.Advance(a.now, a.Facts)
	if a.actions.Specs != nil {
		a.spec = a.actions.Specs[key]
	}
}

func (a *appliance) expect(want string) {
	a.Helper()
	a.advance()
	got := fmt.Sprint("priority ", a.spec.Priority)
	if a.spec.Preempt {
		got += ", preempts"
	}
	if !a.spec.Eligible {
		got = ineligible
	}
	if got != want {
		a.Fatalf("it stands as %q, want %q", got, want)
	}
}

// fail takes a ready appliance through a fault, to the start of its recovery.
func (a *appliance) fail() {
	a.Helper()
	a.expect(preempting)
	a.Faulty = true
	a.expect(ineligible)
	a.Faulty = false
	a.expect(last)
}

func TestANewApplianceTakesNoRoleUntilItIsConfigured(t *testing.T) {
	a := newAppliance(t)
	a.Configured = false
	a.expect(ineligible)
	a.Configured = true
	a.Stage = model.Partial
	a.wait(time.Hour)
	a.expect(ineligible)
	a.Stage = model.Complete
	a.expect(preempting)
	if a.actions.AwaitPeers {
		t.Error("the start counts as a fault")
	}
}

func TestANewApplianceWaitsToPreempt(t *testing.T) {
	for name, c := range map[string]struct {
		lack    func(*Facts)
		forEver bool
	}{
		"its peers' flows":       {func(f *Facts) { f.Synced = false }, true},
		"source ports":           {func(f *Facts) { f.PortsAwaited = true }, true},
		"a passing health check": {func(f *Facts) { f.Backends = probed(decide.Unhealthy) }, true},
		"a neighbour's answer":   {func(f *Facts) { f.Backends = probed(decide.Unreachable) }, true},
		"its source":             {func(f *Facts) { f.Stage = model.Stale }, false},
		"a first verdict":        {func(f *Facts) { f.Backends = probed(decide.Healthy, decide.Pending) }, false},
	} {
		t.Run("for "+name, func(t *testing.T) {
			a := newAppliance(t)
			whole := a.Facts
			c.lack(&a.Facts)
			a.expect(waiting)
			a.wait(longestStart)
			a.expect(waiting)
			a.wait(1)
			if c.forEver {
				a.expect(waiting)
				a.Facts = whole
			}
			a.expect(preempting)
		})
	}
}

func TestSomeFailedBackendsDoNotDelayANewAppliance(t *testing.T) {
	a := newAppliance(t)
	a.Backends = probed(decide.Healthy, decide.Unhealthy, decide.Unreachable)
	a.expect(preempting)
}

func TestAGroupThatDoesNotPreemptNeverDoes(t *testing.T) {
	a := newAppliance(t)
	a.setGroup(func(g *placement.Group) { g.Preempt = false })
	a.expect(waiting)
}

func TestAReadyApplianceStopsPreemptingWhileItLacksFlows(t *testing.T) {
	a := newAppliance(t)
	a.expect(preempting)
	a.Synced = false
	a.expect(waiting)
	a.Synced = true
	a.expect(preempting)
}

func TestBackendsThatFailForAllAppliancesMoveNoRole(t *testing.T) {
	a := newAppliance(t)
	a.expect(preempting)
	for _, state := range []decide.State{decide.Unhealthy, decide.Unreachable, decide.Pending} {
		a.Backends = probed(state)
		a.expect(preempting)
	}
}

func TestAnApplianceThatWasUnfitStandsLastUntilItHasItsPeersFlows(t *testing.T) {
	for name, set := range map[string]func(a *appliance, unfit bool){
		"a fault": func(a *appliance, unfit bool) { a.Faulty = unfit },
		"a drain": func(a *appliance, unfit bool) { a.Drained = unfit },
		"a lost link": func(a *appliance, unfit bool) {
			a.setGroup(func(g *placement.Group) { g.Obstacle = map[bool]string{true: "no link"}[unfit] })
		},
	} {
		t.Run("by "+name, func(t *testing.T) {
			a := newAppliance(t)
			a.expect(preempting)
			set(a, true)
			a.expect(ineligible)
			set(a, false)
			a.expect(last)
			if !a.actions.AwaitPeers || !a.Recovering() {
				t.Errorf("AwaitPeers is %t, and Recovering %t", a.actions.AwaitPeers, a.Recovering())
			}
			a.Synced = false
			a.wait(time.Hour)
			a.expect(last)
			a.Synced = true
			a.expect(preempting)
		})
	}
}

func TestAfterAFaultBackendsGetTimeToPassAgain(t *testing.T) {
	for _, state := range []decide.State{decide.Unhealthy, decide.Unreachable, decide.Pending} {
		a := newAppliance(t)
		a.wait(time.Hour)
		a.fail()
		a.Backends = probed(decide.Healthy, state)
		a.wait(recoveryTime - 1)
		a.expect(last)
		a.wait(1)
		a.expect(preempting)
	}
}

func TestWhatShowsThatARecoveringApplianceReachesItsBackends(t *testing.T) {
	closed := decide.TallyOf(
		model.VIP{HealthCheck: model.HealthCheck{Type: model.ProbeTCP}},
		[]decide.Judgement{
			{State: decide.Unhealthy, PortClosed: true}, {State: decide.Unhealthy}, {State: decide.Unreachable},
		},
	)
	for name, c := range map[string]struct {
		backends decide.Tally
		want     string
	}{
		"no backends":                       {decide.Tally{}, preempting},
		"drained backends":                  {probed(decide.Drained, decide.Unready), preempting},
		"a closed port":                     {closed, preempting},
		"silence":                           {probed(decide.Unhealthy), last},
		"no neighbour":                      {probed(decide.Unreachable), last},
		"one unchecked beside silence":      {withUnprobed(probed(decide.Unhealthy)), last},
		"one unchecked beside no neighbour": {withUnprobed(probed(decide.Unreachable)), preempting},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAppliance(t)
			a.fail()
			a.Backends = c.backends
			a.wait(time.Hour)
			a.expect(c.want)
		})
	}
}

func TestAnApplianceThatHearsNeitherPeersNorBackendsStandsLast(t *testing.T) {
	a := newAppliance(t)
	a.Alone = true
	a.expect(preempting)
	a.Backends = probed(decide.Unhealthy, decide.Unhealthy)
	a.expect(last)
	a.wait(time.Hour)
	a.expect(last)

	// The time for recovery counts from the end of the partition.
	a.Alone = false
	a.Backends = probed(decide.Healthy, decide.Unhealthy)
	a.wait(recoveryTime - 1)
	a.expect(last)
	a.wait(1)
	a.expect(preempting)
}

func TestAnApplianceWithoutGroupsIsNotTakenForCutOff(t *testing.T) {
	a := newAppliance(t)
	a.SetLayout(new(placement.Layout))
	a.Alone = true
	a.Backends = probed(decide.Unhealthy)
	a.advance()
	if a.Recovering() {
		t.Error("it is recovering, so failed backends would keep their UDP flows")
	}
}

func TestAStalledMasterStandsLastAndAcknowledgesEachStall(t *testing.T) {
	a := newAppliance(t)
	a.expect(preempting)
	a.Synced = false
	for stalls := 1; stalls <= 2; stalls++ {
		status := map[vrrp.Key]vrrp.Status{key: {State: vrrp.Master, Stalls: stalls}}
		if !a.Follow(a.now, status).Stalled || a.Follow(a.now, status).Stalled {
			t.Error("a stall does not count exactly once")
		}
		a.expect(last)
		if a.spec.Stalls != stalls {
			t.Errorf("the router is told of %d stalls, want %d", a.spec.Stalls, stalls)
		}
	}
	a.Synced = true
	a.expect(preempting)
}

func TestTheRouterIsToldOnlyOfADifference(t *testing.T) {
	a := newAppliance(t)
	a.expect(preempting)
	a.setGroup(func(*placement.Group) {})
	a.wait(time.Hour)
	a.advance()
	if a.actions.Specs != nil {
		t.Error("it is told the same again")
	}
	a.setGroup(func(g *placement.Group) { g.Priority = 50 })
	a.expect("priority 50, preempts")
}

func TestCandidacySaysWhyARoleIsNotClaimed(t *testing.T) {
	a := newAppliance(t)
	expect := func(role vrrp.State, wantPriority int, want string) {
		t.Helper()
		a.advance()
		priority, reason := a.Candidacy(a.Roles().Groups[0], role)
		if priority != wantPriority || (reason == "") != (want == "") || !strings.Contains(reason, want) {
			t.Errorf("got %d and %q, want %d and %q", priority, reason, wantPriority, want)
		}
	}
	a.Synced = false
	expect(vrrp.Backup, 200, "does not preempt")
	expect(vrrp.Master, 200, "")
	a.Drained = true
	expect(vrrp.Idle, 200, "drained")
	a.Drained = false
	expect(vrrp.Backup, 1, "lowest priority")
}
