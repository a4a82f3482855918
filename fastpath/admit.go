package fastpath

import (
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

// admit deals with the packets that have no flow, again in stages.
func (e *engine) admit(misses jobSet) {
	var replies [batchSize]flow.Hash
	n := 0
	for ; misses != 0; misses = misses.rest() {
		c := &e.candidates[n]
		c.job = &e.jobs[misses.first()]
		if c.service = e.serviceOf(c.job); c.service != nil && e.choose(c) {
			replies[n] = c.spec.Hashes[flow.Backend]
			n++
		}
	}
	e.flows.Prefetch(replies[:n])
	for i := range n {
		e.open(&e.candidates[i])
	}
}

// serviceOf returns the service that j asks for, or disposes of j and returns nil.
func (e *engine) serviceOf(j *job) *service {
	if j.kind != packet.Transport {
		e.divert(j)
		return nil
	}
	switch s := e.table.service(j.Tuple.Dst()); {
	case s == nil && j.Tuple.Protocol() == packet.TCP && !j.Flags.Opens(): // as when a reply outlives its flow
		e.drop(dropNoFlow)
		e.refuse(j)
	case s == nil:
		e.drop(dropClosedPort)
		e.refuse(j)
	case !plausibleSender(j):
		e.dropFor(s, dropBadSource)
	case !s.sources.admit(j.Tuple.Src()):
		e.dropFor(s, dropOutOfRange)
	default:
		return s
	}
	return nil
}

// choose gives c a backend and describes its flow, or disposes of it and returns false.
func (e *engine) choose(c *candidate) bool {
	j, s := c.job, c.service
	if s.nat && j.Tuple.Protocol() == packet.TCP && !j.Flags.Opens() {
		c.backend = nil
		return true
	}
	if s.maglev == nil {
		e.dropFor(s, dropNoBackend)
		// Under DSR, another appliance may well be able to carry an open connection.
		if j.Flags.Opens() || j.Tuple.Protocol() == packet.UDP {
			e.refuse(j)
		}
		return false
	}
	if s.affinity == 0 {
		c.backend = s.usable[s.maglev.Pick(&j.Tuple)]
	} else {
		c.backend = e.familiar(s, &j.Tuple)
	}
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

// open starts c's flow.
func (e *engine) open(c *candidate) {
	if c.backend == nil {
		// Its SYN may have been in this very batch.
		if !e.rejoin(c.job) {
			e.dropFor(c.service, dropNoFlow)
			e.refuse(c.job)
		}
		return
	}
	j := c.job
	var health flow.Health
	if j.backend, health = e.flows.Target(c.spec.Target); health != flow.Up {
		// Then there is a newer table, which knows better.
		e.table = e.current.Load()
		if c.service = e.serviceOf(j); c.service != nil && e.choose(c) {
			e.open(c)
		}
		return
	}

	hop, outcome := j.backend, e.insert(c)
	if outcome == flow.Exists {
		if e.rejoin(j) {
			return
		}
		outcome = e.insert(c) // that flow was of no use, or never came about
	}

	switch j.backend = hop; {
	case outcome == flow.Inserted:
		e.count.rows[c.spec.Target.ID()][flowsOpened]++
		j.Found = true
	case !c.service.nat: // the hash alone will do
		e.count.untracked++
		j.Flow, j.Found = flow.Flow{Target: c.spec.Target}, true
	case outcome == flow.Exists:
		e.dropFor(c.service, dropContended)
	case outcome == flow.ReplyTaken:
		e.dropFor(c.service, dropNoPort)
	default:
		e.dropFor(c.service, dropTableFull)
	}
}

func (e *engine) insert(c *candidate) flow.Outcome {
	switch {
	case c.service.nat:
		return e.insertNAT(c)
	case c.job.Flags&(packet.RST|packet.FIN) != 0:
		return flow.Full // not worth a slot
	}
	return e.flows.Insert(&c.spec, e.tick, &c.job.Flow)
}

// rejoin looks for a flow that was added after the batch's lookup.
func (e *engine) rejoin(j *job) bool {
	return e.flows.Find(&j.Tuple, j.Hash, &j.Flow) && e.follow(j)
}

func (e *engine) dropFor(s *service, why dropReason) {
	e.drop(why)
	e.count.rows[s.account.ref.ID()][why]++
}
