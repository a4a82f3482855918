package vrrp

import (
	"net/netip"
	"time"
)

// State is an appliance's part in a group.
type State string

// The states.
const (
	Idle   State = "idle" // cannot be master, and only listens
	Backup State = "backup"
	Master State = "master"
)

// Params are what an election depends on.
type Params struct {
	Version  int
	Priority uint8
	Interval time.Duration
	Preempt  bool
	Eligible bool
	// Yielding has a master resign, and yet stay until it hears another. A backup stays one.
	Yielding bool
	// Stalls is that of the Status in view of which these terms were set.
	Stalls int
}

// A machine is one virtual router, after RFC 9568, 6.4. It does no I/O, and is told the time.
type machine struct {
	Params
	state    State
	deadline time.Time // of the next advert or, for the others, of the master

	master         netip.Addr // unless that is this one, or none is heard
	masterInterval time.Duration
	// term advances whenever neighbours must be told that the addresses are here.
	term      int
	announced time.Time
	heard     int // adverts of other masters
	naps      int // how often it has been stalled as master, for long enough to be replaced
}

// A claim is what counts of an advert.
type claim struct {
	from     netip.Addr
	priority uint8
	interval time.Duration
	// own is our address in that family, if it is the one in which ties are broken.
	own netip.Addr
}

// A reply is what to send.
type reply uint8

const (
	nothing reply = iota
	advertise
	resign
)

// Two masters that only one of them hears must not flood the link with announcements.
const announceInterval = time.Second

func (m *machine) skew() time.Duration {
	unit := m.masterInterval
	if m.Version == 2 {
		unit = time.Second
	}
	return time.Duration(256-int(m.Priority)) * unit / 256
}

func (m *machine) await(now time.Time) { m.deadline = now.Add(3*m.masterInterval + m.skew()) }

func (m *machine) configure(t Params, now time.Time) reply {
	if m.wake(now); t.Stalls != m.naps {
		t.Priority, t.Preempt = 1, false
	}
	old, was := m.Params, m.state
	if m.Params = t; !m.master.IsValid() {
		m.masterInterval = t.Interval
	}
	switch {
	case !t.Eligible && was != Idle:
		m.state = Idle
	case t.Eligible && (was == Idle || was == ""):
		m.state = Backup
	case was == Master && t.Yielding && !old.Yielding:
		return resign
	case was == Master && (t.Interval != old.Interval || t.Priority != old.Priority || t.Yielding != old.Yielding):
		return m.advertise(now)
	default:
		return nothing
	}
	if m.await(now); was == Master {
		return resign
	}
	return nothing
}

// wake has a master that was stalled stand last, until it is given new terms: its successor knows flows that it does not.
func (m *machine) wake(now time.Time) {
	if m.state == Master && now.Sub(m.deadline) > 2*m.Interval {
		m.naps++
		m.Priority, m.Preempt, m.deadline = 1, false, now
	}
}

func (m *machine) advertise(now time.Time) reply {
	m.deadline = now.Add(m.Interval)
	if m.Yielding { // any advert would restart the backups' timers
		return nothing
	}
	return advertise
}

func (m *machine) tick(now time.Time) reply {
	switch m.wake(now); {
	case now.Before(m.deadline):
		return nothing
	case m.state == Idle:
		m.master, m.deadline = netip.Addr{}, now.Add(time.Hour)
		return nothing
	case m.state == Backup && m.Yielding:
		m.master = netip.Addr{}
	case m.state == Backup:
		m.state, m.master, m.announced = Master, netip.Addr{}, now
		m.term++
	}
	return m.advertise(now)
}

func (m *machine) hear(c claim, now time.Time) reply {
	if c.priority != 0 {
		m.heard++
	}
	switch m.wake(now); {
	case m.state == Master && m.Yielding && c.priority != 0:
		m.state = Backup
		m.follow(c, now)
	case m.state == Master:
		return m.contest(c, now)
	case c.priority == 0:
		m.master, m.deadline = netip.Addr{}, now.Add(m.skew())
	case m.state == Idle || m.Yielding || !m.Preempt || c.priority >= m.Priority:
		m.follow(c, now)
	default:
		m.master = c.from // until our timer runs out
	}
	return nothing
}

func (m *machine) follow(c claim, now time.Time) {
	m.master, m.masterInterval = c.from, c.interval
	m.await(now)
}

// contest settles which of two masters stays. The loser speaks once more, or the
// winner might never learn that neighbours have been told of another.
func (m *machine) contest(c claim, now time.Time) reply {
	tie := c.priority == m.Priority
	switch {
	case tie && (!c.own.IsValid() || c.from == c.own):
		return nothing
	case c.priority > m.Priority || tie && c.own.Less(c.from):
		m.state = Backup
		m.follow(c, now)
		return advertise
	case now.Sub(m.announced) >= announceInterval:
		m.announced = now
		m.term++
	}
	return m.advertise(now)
}
