package flow

import (
	"testing"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func TestAnAdjacencyKeepsItsParts(t *testing.T) {
	const broadcast = 1<<48 - 1
	for _, c := range []struct {
		adjacency Adjacency
		kind      AdjacencyKind
		link      int
		mac       packet.MAC
	}{
		{0, NoRoute, -1, 0},
		{Neighbour(0, 0), ToNeighbour, 0, 0},
		{Neighbour(15, broadcast), ToNeighbour, 15, broadcast},
		{Kernel(15), ToKernel, 15, 0},
	} {
		a := c.adjacency
		if a.Kind() != c.kind || a.Link() != c.link || a.MAC() != c.mac {
			t.Errorf("%#x has kind %d, link %d and MAC %#x", a, a.Kind(), a.Link(), a.MAC())
		}
		if _, routed := BackTo(a).Gateway(); routed {
			t.Errorf("%#x passes for a gateway", a)
		}
	}
}
