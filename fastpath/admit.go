package fastpath

import (
	"slices"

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
		switch c.service = e.serviceOf(c.job); {
		case c.service == nil || !e.choose(c):
		case c.service.leastBusy: // the next choice depends on this one
			e.open(c)
		default:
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
	if !j.kind.Carriable() {
		e.divert(j)
		return nil
	}
	switch s := e.table.serviceFor(&j.Tuple); {
	case j.Tuple.HasPorts() && j.Marked(ProbeMark, ProbeHops): // not even a refusal, which would pass for the backend's
		e.drop(dropBadSource)
	case s == nil:
		e.turnAway(j)
	case !plausibleSender(j):
		e.dropFor(s, dropBadSource)
	case e.balancedBefore(s, j):
		e.drop(dropLoop)
	case !s.admits(j.Tuple.Src()):
		e.dropFor(s, dropOutOfRange)
	case !s.guard.fresh.Allows(&j.Tuple, s.leaves(&j.Tuple)):
		if e.drop(dropFirewall); !e.rehearsing {
			s.refusals[e.id].firewall.Add(1)
		}
	case s.exit == nil || e.elasticTakes(s, j):
		return s
	}
	return nil
}

// turnAway deals with a packet that nothing serves.
func (e *engine) turnAway(j *job) {
	switch {
	case !j.Tuple.HasPorts():
		e.divert(j)
		return
	case j.Tuple.Protocol() == packet.TCP && !j.Flags.Opens(): // as when a reply outlives its flow
		e.drop(dropNoFlow)
	default:
		e.drop(dropClosedPort)
	}
	// An address that is away for a moment still has the machine's own connections.
	if !slices.Contains(e.table.Away, j.Tuple.Dst().IP()) {
		e.refuse(j)
	}
}

// choose gives c a backend and describes its flow, or disposes of it and returns false.
func (e *engine) choose(c *candidate) bool {
	j, s := c.job, c.service
	// Under DSR, a segment from the middle may be of a connection that another appliance began.
	opens := j.Flags.Opens() || j.Tuple.Protocol() != packet.TCP
	switch {
	case s.kind.Translates() && !opens:
		c.backend = nil
		return true
	case s.leaves(&j.Tuple):
		c.backend = &s.exit.backend
		e.describe(c)
		return true
	case !opens && (s.leastBusy || s.affinity != 0) && e.flows.Len() < e.flows.Cap() && !e.surelyUnknown(j): // a wrong backend would reset it
		e.dropFor(s, dropNoFlow)
	case s.maglev == nil && s.waiting:
		e.dropFor(s, dropNoBackend)
		return false
	case s.maglev == nil, opens && s.refuses(j.Hash):
		e.dropFor(s, dropNoBackend)
	case opens && e.full(s):
		e.dropFor(s, dropConnectionLimit)
	default:
		c.backend = e.pick(s, &j.Tuple, opens)
		e.describe(c)
		return true
	}
	if opens {
		e.refuse(j)
	}
	return false
}

// describe works out the flow from c's client to its backend.
func (e *engine) describe(c *candidate) {
	j, spec, kind := c.job, &c.spec, c.service.kind
	if kind == flow.DNAT && (c.service.leaves(&j.Tuple) || e.bypasses(c.backend, j.Tuple.Src())) {
		kind = flow.FullNAT
	}
	spec.Tuples[flow.Client], spec.Hashes[flow.Client] = j.Tuple, j.Hash
	spec.Target, spec.Owner, spec.Status = c.backend.account.ref, c.service.account.ref.ID(), flow.First(j.Tuple.Protocol(), kind)
	switch kind {
	case flow.Direct:
		spec.Tuples[flow.Backend].Set(c.backend.endpoint, j.Tuple.Src())
		spec.Back = flow.BackTo(e.usualSender(j))
	case flow.Encapsulate:
		spec.Tuples[flow.Backend], spec.Back = c.backend.tunnel.outer(j.Hash), flow.BackTo(e.sender(j))
	default:
		spec.Back = e.wayBack(j)
		e.proposeSource(c, 0)
	}
}

// open starts c's flow.
func (e *engine) open(c *candidate) {
	if c.backend == nil {
		// Its SYN may have been in this very batch.
		if e.rejoin(c.job) {
			return
		}
		if e.full(c.service) {
			e.dropFor(c.service, dropConnectionLimit)
		} else {
			e.dropFor(c.service, dropNoFlow)
		}
		e.refuse(c.job)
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
		j.Found = true
	case !c.service.kind.Translates(): // the hash alone will do
		if e.count.untracked++; c.service.leastBusy { // which later packets would not follow
			c.backend = e.pick(c.service, &j.Tuple, false)
			e.describe(c)
			j.backend = c.backend.hop
		}
		j.Flow.Untracked(&c.spec)
		j.Found = true
	case outcome == flow.Exists:
		e.drop(dropContended)
	case outcome == flow.ReplyTaken:
		e.dropFor(c.service, dropNoPort)
	default:
		e.dropFor(c.service, dropTableFull)
	}
}

func (e *engine) insert(c *candidate) flow.Outcome {
	switch {
	case c.service.kind.Translates():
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
