package fastpath

import (
	"math/bits"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A candidate is a packet that may start a flow.
type candidate struct {
	job     *job
	service *service
	backend *backend // nil for a TCP segment that only an existing flow could carry
	spec    flow.Spec
}

// admit deals with the packets that have no flow.
func (e *engine) admit(misses jobSet) {
	var replies [batchSize]flow.Hash
	n := 0
	for ; misses != 0; misses &= misses - 1 {
		if j, c := &e.jobs[bits.TrailingZeros64(uint64(misses))], &e.candidates[n]; j.kind != packet.Transport {
			e.divert(j)
		} else if e.choose(j, c) {
			replies[n] = c.spec.Hashes[flow.Backend]
			n++
		}
	}
	e.flows.Prefetch(replies[:n])
	for i := range n {
		e.open(&e.candidates[i])
	}
}

// choose makes j a candidate, or disposes of it and returns false.
func (e *engine) choose(j *job, c *candidate) bool {
	s := e.table.service(j.Tuple.Dst())
	switch {
	case s == nil:
		e.drop(dropClosedPort)
		e.reset(j)
		return false
	case !plausibleSender(j):
		e.dropFor(s, dropBadSource)
		return false
	case !e.allow(j, s):
		return false
	}

	c.job, c.service, c.backend = j, s, nil
	if s.nat && j.Tuple.Protocol() == packet.TCP && !j.Flags.Opens() {
		return true
	}
	if s.maglev == nil {
		e.dropFor(s, dropNoBackend)
		// Under DSR, another appliance may well be able to carry an open connection.
		if j.Flags.Opens() {
			e.reset(j)
		}
		return false
	}
	c.backend = s.usable[s.maglev.Pick(&j.Tuple)]
	c.spec.Tuples[flow.Client], c.spec.Hashes[flow.Client] = j.Tuple, j.Hash
	c.spec.Target, c.spec.Status = c.backend.account.ref, flow.First(j.Tuple.Protocol(), s.nat)
	if s.nat {
		c.spec.Back = e.wayBack(j)
		e.proposeSource(c, 0)
	} else {
		c.spec.Tuples[flow.Backend].Set(j.Tuple.Dst(), j.Tuple.Src())
	}
	return true
}

// allow takes a token for a SYN to s, which may be nil. Other packets need none.
func (e *engine) allow(j *job, s *service) bool {
	if j.Flags&packet.SYN == 0 || j.paid || s == nil {
		return true
	}
	if j.paid = e.limiter.Allow(&s.limit, &j.Tuple, e.now); !j.paid {
		e.dropFor(s, dropRateLimited)
	}
	return j.paid
}

// open starts c's flow.
func (e *engine) open(c *candidate) {
	if c.backend == nil {
		// Its SYN may have been in this very batch.
		if !e.rejoin(c.job) {
			e.dropFor(c.service, dropNoFlow)
			e.reset(c.job)
		}
		return
	}
	j := c.job
	var health flow.Health
	if j.backend, health = e.flows.Target(c.spec.Target); health != flow.Up {
		// Then there is a newer table, which knows better.
		if e.table = e.current.Load(); e.choose(j, c) {
			e.open(c)
		}
		return
	}

	outcome := flow.Full
	if c.service.nat {
		outcome = e.insertNAT(c)
	} else if j.Flags&(packet.RST|packet.FIN) == 0 {
		outcome = e.flows.Insert(&c.spec, e.tick, &j.Flow)
	}

	switch hop := j.backend; {
	case outcome == flow.Inserted:
		e.count.rows[c.spec.Target.ID()][flowsOpened]++
		j.Found = true
	case outcome == flow.Exists && e.rejoin(j):
	case !c.service.nat: // the hash alone will do
		e.count.untracked++
		j.Flow, j.backend, j.Found = flow.Flow{Target: c.spec.Target}, hop, true
	case outcome == flow.Exists:
		e.dropFor(c.service, dropContended)
	case outcome == flow.ReplyTaken:
		e.dropFor(c.service, dropNoPort)
	default:
		e.dropFor(c.service, dropTableFull)
	}
}

// rejoin looks for a flow that was added after the batch's lookup.
func (e *engine) rejoin(j *job) bool {
	return e.flows.Find(&j.Tuple, j.Hash, &j.Flow) && e.follow(j)
}

func (e *engine) dropFor(s *service, why dropReason) {
	e.drop(why)
	e.count.rows[s.account.ref.ID()][why]++
}
