package fastpath

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/affinity"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/fragment"
	"github.com/weir-lb/weir/fastpath/internal/limit"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

const batchSize = flow.MaxBatch

// A job is one packet on its way through the engine.
type job struct {
	flow.Query
	out     flow.Adjacency // the result: where to send Frame, or zero to drop it
	backend flow.Adjacency // the way to its flow's backend
	kind    packet.Kind
	in      uint8  // the link on which it came
	mtu     uint16 // a result: unless zero, Frame is yet to be divided into packets of this size
	id      uint32 // for a fragment that is translated
}

// scratch has room for the packets that lie in no frame: one for each job, and a piece.
type scratch [batchSize + 1][packet.Headroom + frameOverhead + MaxMTU]byte

// An engine decides the fate of packets for one worker. It works on plain
// memory: it has no socket, reads no clock, and never allocates.
type engine struct {
	jobs    [batchSize]job // the caller sets each Frame, Buffer and in
	queries [batchSize]*flow.Query

	current    *atomic.Pointer[table]
	horizon    *atomic.Int64
	flows      *flow.Writer
	limiter    *limit.Limiter
	affinity   *affinity.Table
	fragments  *fragment.Store
	count      counters
	everyone   []*counters
	id         int
	attendants *attendants
	log        *flowLog
	rehearsing bool // it only explains, and must leave no trace in what it shares

	// Of the batch in hand.
	table      *table
	unfinished bool // its packets may have checksums that were left to a network card
	now        time.Duration
	tick       flow.Tick
	kept       [batchSize]*flow.Query
	candidates [batchSize]candidate

	exhausted [64]exhaustion
	released  []fragment.Held
	scratch   *scratch
	piece     job    // of a packet that is being divided
	outerID   uint16 // the last that was given to a tunnel's packet
	strangers [4096]stranger
}

func (p *publisher) newEngine(worker int) *engine {
	e := p.engineWith(p.counters[worker])
	e.id = worker
	return e
}

func (p *publisher) engineWith(c *counters) *engine {
	e := &engine{
		current: &p.current, horizon: &p.horizon, flows: p.newWriter(c), limiter: limit.New(), affinity: p.affinity, fragments: p.fragments, count: *c, everyone: p.counters,
		attendants: &p.attendants, log: p.log,
		released: make([]fragment.Held, 0, batchSize), scratch: new(scratch), outerID: uint16(rand.Uint32()),
	}
	e.piece.Buffer = e.scratch[batchSize][:]
	for i := range e.jobs {
		e.queries[i] = &e.jobs[i].Query
	}
	return e
}

// process rewrites the first n jobs. Each stage goes through the whole batch, so
// that its cache misses overlap. The caller then sends them, and calls recall.
func (e *engine) process(n int, unfinished bool, now time.Duration) {
	e.table, e.unfinished, e.now, e.tick = e.current.Load(), unfinished, now, flow.TickOf(now)
	jobs := e.jobs[:n]

	syns, fragments := e.parse(jobs)
	var done jobSet
	if fragments != 0 {
		done = e.gather(fragments)
	}
	if syns != 0 {
		// Before the lookup, so that a refused flood never touches the flow table.
		done |= e.limit(syns)
	}
	e.flows.Lookup(e.queriesWithout(n, done), e.tick)
	if misses := e.track(jobs) &^ done; misses != 0 {
		e.admit(misses)
	}
	if e.table.attended > 0 {
		e.attend(jobs)
	}
	e.rewrite(jobs)
}

// A jobSet has a bit for each job of the batch.
type jobSet uint64

func only(i int) jobSet       { return 1 << (uint(i) % batchSize) }
func (s jobSet) first() int   { return bits.TrailingZeros64(uint64(s)) % batchSize }
func (s jobSet) rest() jobSet { return s & (s - 1) }

// parse returns the jobs that ask for a connection, and those that are fragments.
func (e *engine) parse(jobs []job) (syns, fragments jobSet) {
	links := &e.table.links
	for i := range jobs {
		j := &jobs[i]
		if j.out, j.kind, j.mtu = 0, packet.Transport, 0; !j.ParseUsual(links[j.in%MaxInterfaces].mac) {
			if j.kind = j.Parse(links[j.in%MaxInterfaces].mac); j.kind == packet.Fragment {
				fragments |= only(i)
			}
		}
		if j.Flags&(packet.SYN|packet.ACK) == packet.SYN {
			syns |= only(i)
		}
	}
	return syns, fragments
}

func (e *engine) queriesWithout(n int, done jobSet) []*flow.Query {
	if done == 0 {
		return e.queries[:n]
	}
	kept := e.kept[:0]
	for i, q := range e.queries[:n] {
		if q.Found = false; done&only(i) == 0 {
			kept = append(kept, q)
		}
	}
	return kept
}

// track follows the flows that were found, and returns the jobs that have none. If their targets
// and counters are too many for the cache, it first fetches them all at once.
func (e *engine) track(jobs []job) (misses jobSet) {
	flows, rows := e.flows.Table, e.count.rows
	if e.table.sprawling {
		for i := range jobs {
			if j := &jobs[i]; j.Found {
				flows.Target(j.Flow.Target)
				rows[j.Flow.Target.ID()][0].load()
			}
		}
	}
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
	switch j.backend, health = e.flows.Target(j.Flow.Target); {
	case outlived(j, health):
		e.flows.Remove(&j.Flow, flow.Orphaned)
	case e.oneTooMany(j):
		e.flows.Remove(&j.Flow, flow.Evicted)
	case j.Flow.Status().State() != flow.TimedOut:
		if j.Found = true; j.Flags&packet.RST == 0 || e.intact(j) {
			e.flows.Advance(&j.Query)
		}
		return true
	}
	j.Found = false
	return false
}

// outlived reports whether j must choose a backend afresh, although it has a flow.
func outlived(j *job, health flow.Health) bool {
	switch {
	case health == flow.Gone:
		return true
	case j.Flow.Side() == flow.Backend: // through a floating address, either end may begin the next connection
		return j.Flags.Opens() && j.Flow.Status().State().Finished()
	case j.Flags.Opens():
		// One SYN may be a stray copy. A second, with no answer between, is a client starting over.
		state := j.Flow.Status().State()
		return state.Finished() || health != flow.Up && state != flow.Established
	}
	return health == flow.Down && j.Tuple.Protocol() != packet.TCP
}

func (e *engine) drop(why dropReason) { e.count.drops[why]++ }
