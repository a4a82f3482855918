package fastpath

import "github.com/weir-lb/weir/fastpath/internal/flow"

const (
	// An address that the fast path has to itself offers every port from here up.
	firstPort = 1024

	// With a twentieth of a backend's ports free, one flow in 700 would find none of them.
	portTries = 128
	// A search that has just failed is not repeated in full for every packet.
	hastyPortTries = 4
	// So many unproven flows in one search mean a flood, and the stalest yields its port.
	portSample = 16
)

// Primes above any number of ports: stepping by one visits each port once.
var portSteps = [8]uint32{65537, 70001, 76543, 81919, 90001, 99991, 104729, 131071}

// An exhaustion remembers when a backend last had no port to offer.
type exhaustion struct {
	target flow.Ref
	at     flow.Tick
}

// proposeSource gives c the try-th address and port in an order that follows
// from its keyed hash: outsiders cannot guess it, and a flow that was evicted
// usually gets its old port again.
func (e *engine) proposeSource(c *candidate, try uint32) {
	sources := c.backend.sources
	i := scale(uint32(c.job.Hash>>16), len(sources))
	if try > 0 {
		i = (i + int(try)) % len(sources)
	}
	from := &sources[i]

	ports := 1<<16 - firstPort
	if from.shared {
		ports = len(e.table.Ports)
	}
	n := uint32(scale(uint32(c.job.Hash)<<7, ports))
	if try > 0 && ports > 0 {
		n = (n + try/uint32(len(sources))*portSteps[c.job.Hash&7]) % uint32(ports)
	}
	var port uint16 // none, if the host has left us none
	if !from.shared {
		port = uint16(firstPort + n)
	} else if ports > 0 {
		port = e.table.Ports[n]
	}

	reply := &c.spec.Tuples[flow.Backend]
	reply.Set(c.backend.endpoint, from.endpoint.WithPort(port))
	c.spec.Hashes[flow.Backend] = e.flows.Hash(reply)
}

// insertNAT adds c's flow from the first source port that is free. It returns
// ReplyTaken if it finds none, and none that an unproven flow can yield.
func (e *engine) insertNAT(c *candidate) flow.Outcome {
	memo, now := &e.exhausted[c.spec.Target.ID()%uint32(len(e.exhausted))], exhaustion{c.spec.Target, e.tick}
	tries := uint32(portTries)
	if *memo == now {
		tries = hastyPortTries
	}

	var (
		stalest    flow.Flow
		stalestTry uint32
		unproven   int
	)
	reply, f := &c.spec.Tuples[flow.Backend], &c.job.Flow
	for try := uint32(0); try < tries && unproven < portSample; try++ {
		if try > 0 {
			e.proposeSource(c, try)
		}
		if reply.Dst().Port() == 0 {
			continue
		}
		if !e.flows.Find(reply, c.spec.Hashes[flow.Backend], f) || e.removeOrphan(f) {
			if outcome := e.flows.Insert(&c.spec, e.tick, f); outcome != flow.ReplyTaken {
				return outcome
			}
			continue
		}
		if f.Side() == flow.Backend && f.Other.Src() == c.job.Tuple.Src() && f.Other.Dst() == c.job.Tuple.Dst() {
			return flow.Exists
		}
		if !f.Status().State().Proven() {
			if unproven++; unproven == 1 || e.flows.Idle(f, e.tick) > e.flows.Idle(&stalest, e.tick) {
				stalest, stalestTry = *f, try
			}
		}
	}

	if unproven > 0 && e.flows.Remove(&stalest, flow.Evicted) {
		e.proposeSource(c, stalestTry)
		return e.flows.Insert(&c.spec, e.tick, f)
	}
	*memo = now
	return flow.ReplyTaken
}

// removeOrphan frees the port of a flow whose backend left the model and came back, ahead of the sweeper.
func (e *engine) removeOrphan(f *flow.Flow) bool {
	_, health := e.flows.Target(f.Target)
	return health == flow.Gone && e.flows.Remove(f, flow.Orphaned)
}
