package vrrp

import (
	"net/netip"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var (
	began     = time.Unix(1000, 0)
	low, high = netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("192.0.2.3")
)

func eligible(priority uint8, preempt bool) Params {
	return Params{Version: 3, Priority: priority, Interval: time.Second, Preempt: preempt, Eligible: true}
}

func TestABackupWaitsThreeIntervalsAndItsSkew(t *testing.T) {
	version2 := Params{Version: 2, Priority: 192, Interval: 2 * time.Second, Preempt: true, Eligible: true}
	for _, c := range []struct {
		params Params
		heard  claim
		want   time.Duration
	}{
		{eligible(128, true), claim{priority: 200, interval: 100 * time.Millisecond}, 350 * time.Millisecond},
		{version2, claim{priority: 200, interval: 2 * time.Second}, 6250 * time.Millisecond},
		{eligible(128, true), claim{priority: 0, interval: time.Second}, 500 * time.Millisecond},
		{eligible(128, false), claim{priority: 1, interval: 2 * time.Second}, 7 * time.Second},
		// This advert is ignored, so the timer runs from the start.
		{eligible(128, true), claim{priority: 127, interval: 2 * time.Second}, 2500 * time.Millisecond},
	} {
		var m machine
		m.configure(c.params, began.Add(-time.Second))
		c.heard.from = high
		m.receive(c.heard, began)
		early := m.tick(began.Add(c.want - 1))
		due := m.tick(began.Add(c.want))
		if early != nothing || due != advertise || m.state != Master {
			t.Errorf("%+v is %s, with its deadline at %v", c, m.state, m.deadline.Sub(began))
		}
	}
}

func TestAMasterMeetsAnother(t *testing.T) {
	for name, c := range map[string]struct {
		heard claim
		reply reply
		state State
		epoch int
	}{
		"higher":               {claim{from: low, own: high, priority: 101}, advertise, Backup, 1},
		"lower":                {claim{from: high, own: low, priority: 99}, advertise, Master, 2},
		"equal, higher source": {claim{from: high, own: low, priority: 100}, advertise, Backup, 1},
		"equal, lower source":  {claim{from: low, own: high, priority: 100}, advertise, Master, 2},
		"equal, second family": {claim{from: high, priority: 100}, nothing, Master, 1},
		"its own, reflected":   {claim{from: low, own: low, priority: 100}, nothing, Master, 1},
		"resigning":            {claim{from: high, own: low}, advertise, Master, 2},
	} {
		var m machine
		m.configure(eligible(100, false), began)
		m.tick(began.Add(time.Minute))
		got := m.receive(c.heard, began.Add(time.Minute+time.Second))
		if got != c.reply || m.state != c.state || m.epoch != c.epoch {
			t.Errorf("%s: replies %d as %s in epoch %d", name, got, m.state, m.epoch)
		}
	}
}

func TestAMasterThatWasStalledYieldsUntilItHasNewParams(t *testing.T) {
	var m machine
	params := eligible(200, true)
	successor := claim{from: low, own: high, priority: 100, interval: time.Second}
	now := began.Add(time.Hour)
	m.configure(params, began)
	m.tick(began.Add(time.Minute))
	for _, want := range []State{Backup, Backup, Master} {
		for range 5 {
			now = now.Add(time.Second)
			m.receive(successor, now)
			m.tick(now)
		}
		if m.state != want {
			t.Fatalf("with %+v it is %s", params, m.state)
		}
		m.configure(params, now)
		params.Stalls = m.stalls
	}
}

// After any faults, restarts and partitions, a whole link has one master, which with preempt is the best.
func TestElectionsSettle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const interval = 100 * time.Millisecond
		var (
			routers = make([]machine, rapid.IntRange(1, 4).Draw(t, "routers"))
			sides   = make([]bool, len(routers))
			preempt = rapid.Bool().Draw(t, "preempt")
			now     = began
			send    func(int, reply)
		)
		addr := func(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(i)}) }
		send = func(i int, r reply) {
			for j := range routers {
				if r != nothing && j != i && sides[j] == sides[i] {
					c := claim{addr(i), routers[i].Priority, interval, addr(j)}
					if r == resign {
						c.priority = 0
					}
					send(j, routers[j].receive(c, now))
				}
			}
		}
		pass := func(d time.Duration) {
			for end := now.Add(d); now.Before(end); now = now.Add(7 * time.Millisecond) {
				for i := range routers {
					send(i, routers[i].tick(now))
				}
			}
		}
		configure := func(i int) {
			p := Params{Version: 3, Interval: interval, Preempt: preempt, Stalls: routers[i].stalls}
			p.Priority = rapid.SampledFrom([]uint8{1, 100, 255}).Draw(t, "priority")
			p.Eligible = rapid.Bool().Draw(t, "fit")
			send(i, routers[i].configure(p, now))
		}
		for i := range routers {
			configure(i)
		}
		for range rapid.IntRange(0, 10).Draw(t, "events") {
			i := rapid.IntRange(0, len(routers)-1).Draw(t, "router")
			sides[i] = rapid.Bool().Draw(t, "side")
			if rapid.Bool().Draw(t, "restart") {
				routers[i] = machine{}
			}
			configure(i)
			pass(time.Duration(rapid.IntRange(0, 600).Draw(t, "ms")) * time.Millisecond)
		}
		clear(sides)
		pass(20 * interval)

		var masters, fit int
		var best, elected uint8
		for _, m := range routers {
			if m.Eligible {
				fit = 1
				best = max(best, m.Priority)
			}
			if m.state == Master {
				masters++
				elected = m.Priority
			}
		}
		if masters != fit || preempt && elected != best {
			t.Fatalf("%+v", routers)
		}
	})
}

func TestAMasterThatYieldsStaysUntilItHearsASuccessor(t *testing.T) {
	params := Params{Version: 3, Priority: 200, Interval: time.Second, Preempt: true, Eligible: true}
	var m machine
	m.configure(params, began)
	now := began.Add(time.Minute)
	m.tick(now)

	params.Yielding = true
	if m.configure(params, now) != resign || m.tick(now.Add(time.Second)) != nothing || m.state != Master {
		t.Fatalf("alone, it is %s", m.state)
	}
	now = now.Add(time.Second)
	if m.receive(claim{from: low, priority: 1, interval: time.Second}, now) != nothing || m.state != Backup {
		t.Fatalf("beside a successor, it is %s", m.state)
	}
	m.tick(now.Add(time.Minute))
	if m.state != Backup {
		t.Errorf("it has taken the role back")
	}
}
