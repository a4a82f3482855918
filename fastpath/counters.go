package fastpath

import (
	"sync/atomic"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/mapped"
)

// A counter has one writer, which adds plainly: an atomic add would cost more
// than the rest of a packet's work. Readers get a whole, recent value.
type counter uint64

func (c *counter) load() uint64 { return atomic.LoadUint64((*uint64)(c)) }

// A row is one cache line of counters for one id. A service's row is indexed by
// dropReason, and a backend's by the constants below.
type row [8]counter

const (
	packetsFrom = 0 // plus flow.Side
	bytesFrom   = 2 // plus flow.Side
	flowsOpened = 4
)

func (r row) plus(other row) row {
	for i := range r {
		r[i] += other[i]
	}
	return r
}

// counters are those of one goroutine.
type counters struct {
	rows []row // by id
	// A gauge is this goroutine's share of a backend's open flows, or of a service's
	// limited ones. Other workers read them often, so they are apart from the rows.
	gauges []counter
	*totals
}

type totals struct {
	received, sent, batches     counter
	resets, unreachables, pings counter
	tooBigs, timeExceededs      counter
	held, made                  counter
	untracked                   counter
	drops                       [dropReasons]counter
	ended                       [flow.Causes]counter
}

func newCounters() (*counters, error) {
	c := new(counters)
	t, err := mapped.New[totals](c, 1)
	if err != nil {
		return nil, err
	}
	c.totals = &t[0]
	if c.gauges, err = mapped.New[counter](c, maxTargets); err != nil {
		return nil, err
	}
	c.rows, err = mapped.New[row](c, maxTargets)
	return c, err
}

// newWriter returns a flow.Writer that counts and logs what it does.
func (p *publisher) newWriter(c *counters) *flow.Writer {
	return p.flows.NewWriter(func(m flow.Move) {
		id := m.Target.ID()
		c.gauges[id] += one(m.To.Open()) - one(m.From.Open())
		if change := one(limited(m.To)) - one(limited(m.From)); change != 0 {
			c.gauges[m.Owner] += change
		}
		if m.From == 0 {
			c.rows[id][flowsOpened]++
		} else if m.To == 0 {
			c.ended[m.Why]++
		}
		switch {
		case m.To != 0 && m.To != flow.TimedOut || !p.log.used.Load():
		case m.To == 0:
			p.log.remove(m.Slot, m.Why)
		default:
			p.log.remove(m.Slot, flow.Expired)
		}
	})
}

func one(b bool) counter {
	if b {
		return 1
	}
	return 0
}

// An account is an id, with what its rows had counted for earlier owners: only a row's writer could clear it.
type account struct {
	ref     flow.Ref
	opening row
}

func (p *publisher) newAccount(name flow.Name) (a account) {
	var inherited bool
	if a.ref, inherited = p.estate.named[name]; inherited {
		delete(p.estate.named, name)
	} else {
		a.ref = p.newTarget()
		p.flows.SetName(a.ref, name)
		p.mourned.strike(name)
	}
	a.opening = p.balance(a)
	return a
}

// balance sums an account's rows: the express lane's, and the workers'. Other flows were opened elsewhere.
func (p *publisher) balance(a account) row {
	sum := p.lane.row(a.ref.ID())
	for i := range sum {
		for _, c := range p.counters[:p.workers] {
			sum[i] += counter(c.rows[a.ref.ID()][i].load())
		}
		sum[i] -= a.opening[i]
	}
	return sum
}

// gauge may be a little off while flows come and go, but is never below zero.
func gauge(everyone []*counters, a account) int {
	var sum uint64
	for _, c := range everyone {
		sum += c.gauges[a.ref.ID()].load()
	}
	return max(int(sum), 0)
}
