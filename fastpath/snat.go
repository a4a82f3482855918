package fastpath

import (
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

const (
	// An address that the fast path has to itself offers every port from here up.
	firstPort = 1024

	// With a twentieth of a backend's ports free, one flow in 700 would find none of them.
	portTries = 128
	// A search that has just failed is not repeated in full for every packet.
	hastyPortTries = 4
	// So many unproven flows in one search mean a flood, and the stalest yields its port.
	portSample = 16
	// A flow that needs more tries than this shows that ports are short.
	easyTries = 1
)

// Primes above any number of ports: stepping by one visits each port once.
var portSteps = [8]uint32{65537, 70001, 76543, 81919, 90001, 99991, 104729, 131071}

// An exhaustion remembers when a backend last had no free port.
type exhaustion struct {
	target   flow.Ref
	at       flow.Tick
	hopeless bool // and no flow could yield one
}

// proposeSource gives c the try-th address and port in an order that follows
// from its keyed hash: outsiders cannot guess it, and a flow that was evicted
// usually gets its old port again.
func (e *engine) proposeSource(c *candidate, try uint32) {
	var from, to packet.Endpoint
	if c.service.exit == nil {
		from, to = e.ends(c, try)
	} else {
		from, to = e.elasticEnds(c, try)
	}
	reply := &c.spec.Tuples[flow.Backend]
	reply.Set(to, from)
	c.spec.Hashes[flow.Backend] = e.flows.Hash(reply)
}

func (e *engine) ends(c *candidate, try uint32) (from, to packet.Endpoint) {
	from = c.job.Tuple.Src()
	if c.spec.Status.Action() == flow.FullNAT {
		from = e.source(c, try)
	} else if try > 0 {
		// The client has this port open to the same backend through another VIP.
		from = from.WithPort(firstPort + uint16(nthPort(c.job.Hash, try, 1<<16-firstPort)))
	}
	if to = c.backend.endpoint; to.Port() == 0 {
		to = to.WithPort(c.job.Tuple.Dst().Port())
	}
	return from, to
}

// source has port zero if the host has left us none, or the try-th is that of a service.
func (e *engine) source(c *candidate, try uint32) packet.Endpoint {
	sources, h := c.backend.sources, c.job.Hash
	if len(sources) == 0 {
		return c.backend.endpoint.WithPort(0)
	}
	i := scale(uint32(h>>16), len(sources))
	if try > 0 {
		i, try = (i+int(try))%len(sources), try/uint32(len(sources))
	}
	switch from, ports := &sources[i], e.table.Ports; {
	case !from.shared:
		own := from.endpoint.WithPort(firstPort + uint16(nthPort(h, try, 1<<16-firstPort)))
		if len(e.table.Floating) > 0 && e.table.service(own) != nil { // a late reply would be taken for a client's packet
			return from.endpoint
		}
		return own
	case len(ports) > 0:
		return from.endpoint.WithPort(ports[nthPort(h, try, len(ports))])
	default:
		return from.endpoint
	}
}

func nthPort(h flow.Hash, n uint32, ports int) uint32 {
	first := uint32(scale(uint32(h)<<7, ports))
	if n == 0 {
		return first
	}
	return (first + n*portSteps[h&7]) % uint32(ports)
}

// insertNAT adds c's flow from the first source port that is free. It returns
// ReplyTaken if it finds none, and none that an unproven flow can yield.
func (e *engine) insertNAT(c *candidate) flow.Outcome {
	memo, now := &e.exhausted[c.spec.Target.ID()%uint32(len(e.exhausted))], exhaustion{target: c.spec.Target, at: e.tick}
	tries, short := uint32(portTries), memo.target == now.target && memo.at == now.at
	if short && memo.hopeless {
		tries = hastyPortTries
	}
	if c.portless() {
		tries = 1
	}

	var (
		stalest    flow.Flow
		stalestTry uint32
		unproven   int
		doubted    int // which may well be real, and so end no search while ports may be free
	)
	reply, f := &c.spec.Tuples[flow.Backend], &c.job.Flow
	for try := uint32(0); try < tries && unproven-doubted < portSample; try++ {
		if try > 0 {
			e.proposeSource(c, try)
		}
		if c.job.Tuple.Protocol() != packet.TCP && (try > easyTries || e.flows.HalfFull()) {
			c.spec.Status = c.spec.Status.NeedsSecondExchange()
		}
		if reply.Dst().Port() == 0 && !c.portless() {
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
		if state := f.Status().State(); !state.Assured() {
			if state == flow.Unconfirmed && !short {
				doubted++
			}
			if unproven++; unproven == 1 || e.flows.Idle(f, e.tick) > e.flows.Idle(&stalest, e.tick) {
				stalest, stalestTry = *f, try
			}
		}
	}

	if *memo = now; unproven > 0 && e.flows.Remove(&stalest, flow.Evicted) {
		e.proposeSource(c, stalestTry)
		return e.flows.Insert(&c.spec, e.tick, f)
	}
	memo.hopeless = true
	return flow.ReplyTaken
}

// removeOrphan frees the port of a flow whose backend left the model and came back, ahead of the sweeper.
func (e *engine) removeOrphan(f *flow.Flow) bool {
	_, health := e.flows.Target(f.Target)
	return health == flow.Gone && e.flows.Remove(f, flow.Orphaned)
}
