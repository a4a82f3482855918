package fastpath

import (
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// This file is what the engine does for a service that has a whole address.

// elasticTakes reports whether j may start a flow of s, or disposes of it.
func (e *engine) elasticTakes(s *service, j *job) bool {
	t := &j.Tuple
	switch leaves := s.leaves(t); {
	case !leaves && !s.exit.floating && j.Flags.Opens() && t.Dst().Port() >= firstPort && len(s.exit.spec.Sources) > 0:
		e.drop(dropClosedPort) // a reset would spoil a simultaneous open (RFC 5382, REQ-4)
	case !leaves && !s.exit.floating, t.HasPorts() && t.Dst().Port() == 0:
		e.turnAway(j)
	case leaves && !e.cameByItsRoute(j):
		e.dropFor(s, dropBadSource)
	case !s.exit.floating && !hasSourcePort(j): // its replies could not be told from another host's
		e.drop(dropUnsupported)
	default:
		return true
	}
	return false
}

func hasSourcePort(j *job) bool {
	return j.Tuple.HasPorts() || j.kind == packet.Echo || j.Tuple.Src().Port() != 0
}

// cameByItsRoute keeps a host on another link from borrowing an inside address.
func (e *engine) cameByItsRoute(j *job) bool {
	r := e.table.routing.find(j.Tuple.Dst(), j.Tuple.Src())
	if len(r.gateways) == 0 {
		return r.near == 0 || int(r.near) == e.table.links[j.in].ifindex
	}
	return slices.ContainsFunc(r.gateways, func(gateway flow.Ref) bool {
		hop, health := e.flows.Target(gateway)
		return health == flow.Gone || hop.Link() == int(j.in)
	})
}

// portless reports whether c's flow is told from others by its addresses and protocol alone.
func (c *candidate) portless() bool {
	return c.service.exit != nil && c.service.exit.floating && !c.job.Tuple.HasPorts() && c.job.Tuple.Src().Port() == 0
}

// elasticEnds returns the try-th source and the destination for c. A port is kept where it can be (RFC 4787).
// A neighbour's flow to a floating target comes from the address itself, so that its replies pass here too.
func (e *engine) elasticEnds(c *candidate, try uint32) (from, to packet.Endpoint) {
	x, t := c.service.exit, &c.job.Tuple
	if from, to = t.Src(), t.Dst(); !c.service.leaves(t) {
		to = to.At(c.backend.endpoint)
	}
	if try > 0 || !x.floating && from.Port() < firstPort {
		from = from.WithPort(firstPort + uint16(nthPort(c.job.Hash, try, 1<<16-firstPort)))
	}
	if c.spec.Status.Action() != flow.FullNAT {
		return from, to
	}
	if from = from.At(x.endpoint); e.table.service(from) != c.service { // the port is a forward's
		from = from.WithPort(0)
	}
	return from, to
}

// toOutside returns the next hop of a packet that leaves by an exit.
func (e *engine) toOutside(j *job) flow.Adjacency {
	for to := j.Flow.Other.Src(); ; e.table = e.current.Load() {
		r := e.table.routing.find(j.Flow.Other.Dst(), to)
		if gateway, routed := r.gateway(j.Hash); routed {
			if hop, health := e.flows.Target(gateway); health != flow.Gone {
				return hop
			}
			continue // the routes have changed
		}
		link := e.table.hop(Hop{Ifindex: int(r.near)})
		if link == 0 {
			return 0
		}
		if hop := e.table.neighbours.Find(to); hop != 0 {
			return hop
		}
		return flow.Kernel(link.Link())
	}
}
