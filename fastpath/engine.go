package fastpath

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/affinity"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/limit"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

const batchSize = flow.MaxBatch

// A job is one packet on its way through the engine.
type job struct {
	flow.Query
	out     flow.Hop // the result: where to send Frame, or zero to drop it
	backend flow.Hop // the way to its flow's backend
	kind    packet.Kind
}

// An engine decides the fate of packets for one worker. It works on plain
// memory: it has no socket, reads no clock, and never allocates or blocks.
type engine struct {
	jobs    [batchSize]job // the caller sets each Frame, and reads Frame and out
	queries [batchSize]*flow.Query

	current  *atomic.Pointer[table]
	flows    *flow.Writer
	limiter  *limit.Limiter
	affinity *affinity.Table
	count    counters

	// Of the batch in hand.
	table      *table
	in         int
	now        time.Duration
	tick       flow.Tick
	kept       [batchSize]*flow.Query
	candidates [batchSize]candidate

	exhausted [64]exhaustion
}

func (p *publisher) newEngine(worker int) *engine {
	c := p.counters[worker]
	e := &engine{current: &p.current, flows: c.newWriter(p.flows), limiter: limit.New(), affinity: p.affinity, count: *c}
	for i := range e.jobs {
		e.queries[i] = &e.jobs[i].Query
	}
	return e
}

// process rewrites the first n jobs, which came in on one link. Each stage goes
// through the whole batch, so that its cache misses overlap.
func (e *engine) process(n, in int, now time.Duration) {
	e.table, e.in, e.now, e.tick = e.current.Load(), in, now, flow.TickOf(now)
	jobs := e.jobs[:n]

	queries, refused := e.queries[:n], jobSet(0)
	if syns := e.parse(jobs); syns != 0 {
		// Before the lookup, so that a refused flood never touches the flow table.
		refused = e.limit(syns)
		queries = e.queriesWithout(n, refused)
	}
	e.flows.Lookup(queries, e.tick)
	if misses := e.track(jobs) &^ refused; misses != 0 {
		e.admit(misses)
	}
	e.rewrite(jobs)
}

// A jobSet has a bit for each job of the batch.
type jobSet uint64

func only(i int) jobSet       { return 1 << (uint(i) % batchSize) }
func (s jobSet) first() int   { return bits.TrailingZeros64(uint64(s)) % batchSize }
func (s jobSet) rest() jobSet { return s & (s - 1) }

// parse returns the jobs that ask for a connection.
func (e *engine) parse(jobs []job) (syns jobSet) {
	mac := e.table.links[e.in].mac
	for i := range jobs {
		j := &jobs[i]
		j.out = 0
		if j.kind = j.Parse(mac); j.Flags&(packet.SYN|packet.ACK) == packet.SYN && j.kind == packet.Transport {
			syns |= only(i)
		}
	}
	return syns
}

func (e *engine) queriesWithout(n int, refused jobSet) []*flow.Query {
	if refused == 0 {
		return e.queries[:n]
	}
	kept := e.kept[:0]
	for i, q := range e.queries[:n] {
		if q.Found = false; refused&only(i) == 0 {
			kept = append(kept, q)
		}
	}
	return kept
}

// track follows the flows that were found, and returns the jobs that have none.
func (e *engine) track(jobs []job) (misses jobSet) {
	flows := e.flows.Table
	for i := range jobs {
		j := &jobs[i]
		if j.Found {
			hop, health := flows.Target(j.Flow.Target)
			if j.backend = hop; health == flow.Up && j.Flow.Status().Steady(j.Flags) || e.follow(j) {
				continue
			}
		}
		misses |= only(i)
	}
	return misses
}

// follow is track in full, for a job that was found. It returns false if the flow is of no more use.
func (e *engine) follow(j *job) bool {
	var health flow.Health
	if j.backend, health = e.flows.Target(j.Flow.Target); outlived(j, health) {
		e.flows.Remove(&j.Flow, flow.Orphaned)
		j.Found = false
		return false
	}
	j.Found = true
	if j.Flags&packet.RST == 0 || e.intact(j) {
		e.count.rows[j.Flow.Target.ID()][flowsEnded] += counter(e.flows.Advance(&j.Query))
	}
	return true
}

// outlived reports whether j must choose a backend afresh, although it has a flow.
func outlived(j *job, health flow.Health) bool {
	switch {
	case health == flow.Gone:
		return true
	case j.Flow.Side() == flow.Backend:
		return false
	case j.Flags.Opens():
		// One SYN may be a stray copy. A second, with no answer between, is a client starting over.
		state := j.Flow.Status().State()
		return state.Finished() || health != flow.Up && state != flow.Established
	}
	return health == flow.Down && j.Tuple.Protocol() == packet.UDP
}

// rewrite readies each packet that has a flow for its next hop.
func (e *engine) rewrite(jobs []job) {
	links, rows := &e.table.links, e.count.rows
	unfinished := links[e.in].unfinished
	for i := range jobs {
		j := &jobs[i]
		if !j.Found {
			continue
		}
		hop, nat, side := j.backend, j.Flow.Status().NAT(), j.Flow.Side()
		if side == flow.Backend {
			hop = e.toClient(j)
		} else if _, routed := j.Flow.Back.Gateway(); !routed && nat && j.Flow.Back != flow.BackTo(e.sender(j)) {
			e.flows.SetBack(&j.Flow, e.wayBack(j))
		}
		out := &links[hop.Link()&(MaxInterfaces-1)]
		if unfinished {
			j.FinishChecksum()
		}

		switch {
		case hop == 0:
			e.drop(dropNoNextHop)
		case j.Len() > out.mtu:
			e.drop(dropTooBig)
		case nat && !j.Translate(&j.Flow.Other):
			e.drop(dropTTL)
		default:
			j.SetMACs(out.mac, hop.MAC())
			j.out = hop
			row := &rows[j.Flow.Target.ID()]
			row[packetsFrom+side]++
			row[bytesFrom+side] += counter(j.Len())
		}
	}
}

func (e *engine) drop(why dropReason) { e.count.drops[why]++ }
