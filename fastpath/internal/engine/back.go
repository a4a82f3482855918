package engine

import (
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/table"
)

// Replies follow the kernel's route to the client if that has a gateway on one
// of our links. Otherwise they go to the neighbour that the client's packets
// come from, so that no number of clients on the link can fill a neighbour table.

// wayBack returns the way for replies to j.
func (e *Engine) wayBack(j *Job) flow.Back {
	if gateway, routed := e.table.Routing.GatewayBack(&j.Tuple, j.Hash); routed {
		return flow.BackVia(gateway)
	}
	return flow.BackTo(j.sender())
}

// adjacencyBack returns where an answer to j goes, if that is to take the way of a flow's replies.
func (e *Engine) adjacencyBack(j *Job) flow.Adjacency {
	gateway, routed := e.table.Routing.GatewayBack(&j.Tuple, j.Hash)
	if !routed {
		return j.sender()
	}
	adjacency, _ := e.flows.Target(gateway)
	return adjacency
}

// toClient returns where a reply goes.
func (e *Engine) toClient(j *Job) flow.Adjacency {
	for {
		gateway, routed := j.Flow.Back.Gateway()
		if routed {
			if adjacency, health := e.flows.Target(gateway); health != flow.Gone {
				return adjacency
			}
		} else if j.Flow.Back != 0 {
			return flow.Adjacency(j.Flow.Back)
		}

		// The routes have changed. While none is left, only the client's next packet could show the way.
		e.reloadTable()
		gateway, routed = e.table.Routing.GatewayBack(&j.Flow.Other, j.Hash)
		if !routed {
			e.flows.SetBack(&j.Flow, 0)
			return 0
		}
		e.flows.SetBack(&j.Flow, flow.BackVia(gateway))
	}
}

// repliesBypass reports whether b would answer a client without its packets passing here, as in a hairpin.
func (e *Engine) repliesBypass(b *table.Backend, client packet.Endpoint) bool {
	return client.SameAddr(b.Endpoint) || e.table.Routing.Near(client) == b.Ifindex
}
