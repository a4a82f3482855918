package fastpath

import (
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// Replies follow the kernel's route to the client if that has a gateway on one
// of our links. Otherwise they go to the neighbour that the client's packets
// come from, so that no number of clients on the link can fill a neighbour table.

func (e *engine) sender(j *job) flow.Adjacency { return flow.Neighbour(int(j.in), j.SrcMAC()) }

// wayBack returns the way for replies to j.
func (e *engine) wayBack(j *job) flow.Back {
	if gateway, ok := e.table.gatewayBack(&j.Tuple, j.Hash); ok {
		return flow.BackVia(gateway)
	}
	return flow.BackTo(e.sender(j))
}

// gatewayBack returns the one for the replies to a client's packet.
func (h *host) gatewayBack(request *packet.Tuple, hash flow.Hash) (flow.Ref, bool) {
	return h.routing.find(request.Dst(), request.Src()).gateway(hash)
}

// toClient returns the next hop of a reply.
func (e *engine) toClient(j *job) flow.Adjacency {
	for back := j.Flow.Back; ; {
		gateway, routed := back.Gateway()
		if !routed && back != 0 {
			return flow.Adjacency(back)
		}
		if hop, health := e.flows.Target(gateway); routed && health != flow.Gone {
			return hop
		}
		// The routes have changed. While none is left, only the client's next packet could show the way.
		e.table = e.current.Load()
		gateway, routed = e.table.gatewayBack(&j.Flow.Other, j.Hash)
		if !routed {
			e.flows.SetBack(&j.Flow, 0)
			return 0
		}
		back = flow.BackVia(gateway)
		e.flows.SetBack(&j.Flow, back)
	}
}

// bypasses reports whether b would answer a client without its packets passing here.
func (e *engine) bypasses(b *backend, client packet.Endpoint) bool {
	return client.SameAddr(b.endpoint) || e.table.routing.near(client) == b.ifindex
}

// scale maps a hash evenly onto 0 to n-1.
func scale(hash uint32, n int) int { return int(uint64(hash) * uint64(n) >> 32) }
