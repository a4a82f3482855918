package fastpath

import (
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A candidate is a packet that may start a flow.
type candidate struct {
	*job
	service *service
	backend *backend // nil for a TCP segment that only an existing flow could carry
	spec    flow.Spec
}

// admit deals with the packets that have no flow.
func (e *engine) admit(misses []*job) {
	n, replies := 0, e.hashes[:0]
	for _, j := range misses {
		if c := &e.candidates[n]; e.choose(j, c) {
			replies = append(replies, c.spec.Hashes[flow.Backend])
			n++
		}
	}
	e.flows.Prefetch(replies)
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
	c.spec.Tuples[flow.Client], c.spec.Hashes[flow.Client] = j.Tuple, j.hash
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

// open starts c's flow and forwards its packet.
func (e *engine) open(c *candidate) {
	if c.backend == nil {
		// Its SYN may have been in this very batch.
		if !e.follow(c.job) {
			e.dropFor(c.service, dropNoFlow)
			e.reset(c.job)
		}
		return
	}
	hop, health := e.flows.Target(c.spec.Target)
	if health != flow.Up {
		// Then there is a newer table, which knows better.
		if e.table = e.current.Load(); e.choose(c.job, c) {
			e.open(c)
		}
		return
	}

	var f flow.Flow
	outcome := flow.Full
	if c.service.nat {
		outcome = e.insertNAT(c, &f)
	} else if c.Flags&(packet.RST|packet.FIN) == 0 {
		outcome = e.flows.Insert(&c.spec, e.tick, &f)
	}

	switch {
	case outcome == flow.Inserted:
		e.count.rows[f.Target.ID()][flowsOpened]++
		e.forward(c.job, &f, hop)
	case outcome == flow.Exists && e.follow(c.job):
	case !c.service.nat: // the hash alone will do
		e.count.untracked++
		e.forward(c.job, &flow.Flow{Target: c.spec.Target}, hop)
	case outcome == flow.Exists:
		e.dropFor(c.service, dropContended)
	case outcome == flow.ReplyTaken:
		e.dropFor(c.service, dropNoPort)
	default:
		e.dropFor(c.service, dropTableFull)
	}
}

func (e *engine) dropFor(s *service, why dropReason) {
	e.drop(why)
	e.count.rows[s.account.ref.ID()][why]++
}
