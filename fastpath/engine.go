package fastpath

import (
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/limit"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

const batchSize = 64

// A job is one packet on its way through the engine.
type job struct {
	packet.Packet
	hash flow.Hash
	out  flow.Hop // the result: where to send Frame, or zero to drop it
	paid bool     // this SYN has taken its token
}

// An engine decides the fate of packets for one worker. It works on plain
// memory: it has no socket, reads no clock, and never allocates or blocks.
type engine struct {
	jobs [batchSize]job // the caller sets each Frame, and reads Frame and out

	current *atomic.Pointer[table]
	flows   *flow.Writer
	limiter *limit.Limiter
	count   counters

	// Of the batch in hand.
	table      *table
	in         int
	now        time.Duration
	tick       flow.Tick
	hashes     [batchSize]flow.Hash
	candidates [batchSize]candidate

	exhausted [64]exhaustion
}

func (p *publisher) newEngine(worker int) *engine {
	c := p.counters[worker]
	return &engine{current: &p.current, flows: c.newWriter(p.flows), limiter: limit.New(), count: *c}
}

// process rewrites the first n jobs, which came in on one link. Each stage goes
// through the whole batch, so that its cache misses overlap.
func (e *engine) process(n, in int, now time.Duration) {
	e.table, e.in, e.now, e.tick = e.current.Load(), in, now, flow.TickOf(now)

	var list [batchSize]*job
	jobs := e.parse(e.jobs[:n], list[:0])
	e.flows.Prefetch(e.hashes[:len(jobs)])

	misses := jobs[:0]
	for _, j := range jobs {
		if !e.follow(j) {
			misses = append(misses, j)
		}
	}
	if len(misses) > 0 {
		e.admit(misses)
	}
}

// parse appends the TCP and UDP packets to list, and deals with the others.
func (e *engine) parse(jobs []job, list []*job) []*job {
	mac := e.table.links[e.in].mac
	for i := range jobs {
		j := &jobs[i]
		j.out, j.paid = 0, false
		if kind := j.Parse(); kind != packet.Transport || j.DstMAC() != mac {
			e.divert(j, kind)
			continue
		}
		j.hash = e.flows.Hash(&j.Tuple)
		e.hashes[len(list)] = j.hash
		list = append(list, j)
	}
	return list
}

// follow sends j along its flow. It returns false if j has none, or none any longer.
func (e *engine) follow(j *job) bool {
	var f flow.Flow
	if !e.flows.Find(&j.Tuple, j.hash, &f) {
		return false
	}
	hop, health := e.flows.Target(f.Target)
	if health != flow.Up || j.Flags&packet.SYN != 0 {
		if outlived(j, &f, health) {
			e.flows.Remove(&f, flow.Orphaned)
			return false
		}
		if f.Side == flow.Client && !e.allow(j, e.table.service(j.Tuple.Dst())) {
			return true
		}
	}
	if !f.Status().Steady(j.Flags) {
		e.flows.Advance(&f, &j.Packet)
	}
	f.Touch(e.tick)
	e.forward(j, &f, hop)
	return true
}

// outlived reports whether j must choose a backend afresh, although it has a flow.
func outlived(j *job, f *flow.Flow, health flow.Health) bool {
	switch {
	case health == flow.Gone:
		return true
	case f.Side == flow.Backend:
		return false
	case j.Flags.Opens():
		return health == flow.Down || f.Status().State().Finished()
	}
	return health == flow.Down && j.Tuple.Protocol() == packet.UDP
}

// forward rewrites j for its flow, whose backend lies behind hop.
func (e *engine) forward(j *job, f *flow.Flow, hop flow.Hop) {
	nat := f.Status().NAT()
	if f.Side == flow.Backend {
		hop = e.toClient(j, f)
	} else if nat && !e.leadsBack(j, f.Back) {
		f.SetBack(e.wayBack(j))
	}
	if hop == 0 {
		e.drop(dropNoNextHop)
		return
	}
	out := &e.table.links[hop.Link()&(MaxInterfaces-1)]
	if j.Len() > out.mtu {
		e.drop(dropTooBig)
		return
	}
	if e.table.links[e.in].unfinished {
		j.FinishChecksum()
	}
	if nat && !j.Translate(&f.Other) {
		e.drop(dropTTL)
		return
	}
	j.SetMACs(out.mac, hop.MAC())
	j.out = hop

	row := &e.count.rows[f.Target.ID()]
	row[packetsFrom+f.Side&1]++
	row[bytesFrom+f.Side&1] += counter(j.Len())
}

func (e *engine) drop(why dropReason) { e.count.drops[why]++ }
