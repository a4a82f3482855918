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

func TestABackupWaitsThreeIntervalsAndItsSkew(t *testing.T) {
	for _, c := range []struct {
		terms Params
		heard claim
		want  time.Duration
	}{
		{Params{3, 128, time.Second, true, true, false, 0}, claim{priority: 200, interval: 100 * time.Millisecond}, 350 * time.Millisecond},
		{Params{2, 192, 2 * time.Second, true, true, false, 0}, claim{priority: 200, interval: 2 * time.Second}, 6250 * time.Millisecond},
		{Params{3, 128, time.Second, true, true, false, 0}, claim{priority: 0, interval: time.Second}, 500 * time.Millisecond},
		{Params{3, 128, time.Second, false, true, false, 0}, claim{priority: 1, interval: 2 * time.Second}, 7 * time.Second},
		{Params{3, 128, time.Second, true, true, false, 0}, claim{priority: 127, interval: 2 * time.Second}, 2500 * time.Millisecond}, // from its start
	} {
		var m machine
		m.configure(c.terms, began.Add(-time.Second))
		c.heard.from = high
		m.hear(c.heard, began)
		if m.tick(began.Add(c.want-1)) != nothing || m.tick(began.Add(c.want)) != advertise || m.state != Master {
			t.Errorf("%+v is %s, with its deadline at %v", c, m.state, m.deadline.Sub(began))
		}
	}
}

func TestAMasterMeetsAnother(t *testing.T) {
	for name, c := range map[string]struct {
		heard claim
		reply reply
		state State
		term  int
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
		m.configure(Params{3, 100, time.Second, false, true, false, 0}, began)
		m.tick(began.Add(time.Minute))
		if got := m.hear(c.heard, began.Add(time.Minute+time.Second)); got != c.reply || m.state != c.state || m.term != c.term {
			t.Errorf("%s: replies %d as %s in term %d", name, got, m.state, m.term)
		}
	}
}

func TestAMasterThatWasStalledYieldsUntilItHasNewTerms(t *testing.T) {
	var m machine
	terms, successor, now := Params{3, 200, time.Second, true, true, false, 0}, claim{from: low, own: high, priority: 100, interval: time.Second}, began.Add(time.Hour)
	m.configure(terms, began)
	m.tick(began.Add(time.Minute))
	for _, want := range []State{Backup, Backup, Master} {
		for range 5 {
			now = now.Add(time.Second)
			m.hear(successor, now)
			m.tick(now)
		}
		if m.state != want {
			t.Fatalf("with %+v it is %s", terms, m.state)
		}
		m.configure(terms, now)
		terms.Stalls = m.naps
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
				if c := (claim{addr(i), routers[i].Priority, interval, addr(j)}); r != nothing && j != i && sides[j] == sides[i] {
					if r == resign {
						c.priority = 0
					}
					send(j, routers[j].hear(c, now))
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
			send(i, routers[i].configure(Params{3, rapid.SampledFrom([]uint8{1, 100, 255}).Draw(t, "priority"), interval, preempt, rapid.Bool().Draw(t, "fit"), false, routers[i].naps}, now))
		}
		for i := range routers {
			configure(i)
		}
		for range rapid.IntRange(0, 10).Draw(t, "events") {
			i := rapid.IntRange(0, len(routers)-1).Draw(t, "router")
			if sides[i] = rapid.Bool().Draw(t, "side"); rapid.Bool().Draw(t, "restart") {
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
				fit, best = 1, max(best, m.Priority)
			}
			if m.state == Master {
				masters, elected = masters+1, m.Priority
			}
		}
		if masters != fit || preempt && elected != best {
			t.Fatalf("%+v", routers)
		}
	})
}

func TestAMasterThatYieldsStaysUntilItHearsASuccessor(t *testing.T) {
	terms := Params{Version: 3, Priority: 200, Interval: time.Second, Preempt: true, Eligible: true}
	var m machine
	m.configure(terms, began)
	now := began.Add(time.Minute)
	m.tick(now)

	terms.Yielding = true
	if m.configure(terms, now) != resign || m.tick(now.Add(time.Second)) != nothing || m.state != Master {
		t.Fatalf("alone, it is %s", m.state)
	}
	now = now.Add(time.Second)
	if m.hear(claim{from: low, priority: 1, interval: time.Second}, now) != nothing || m.state != Backup {
		t.Fatalf("beside a successor, it is %s", m.state)
	}
	if m.tick(now.Add(time.Minute)); m.state != Backup {
		t.Errorf("it has taken the role back")
	}
}
