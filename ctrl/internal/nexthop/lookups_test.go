package nexthop

import (
	"net"
	"testing"

	"github.com/vishvananda/netlink"
)

func TestAGatewaysNewsLeavesOtherEventsTheirLookups(t *testing.T) {
	w := newWatcher(nil, new(card))
	w.ifindexes = []int{cardIndex}
	w.dests[backend] = new(destination)
	w.neighbours[neighbourKey{cardIndex, gateway}] = &neighbour{gateway: true, silent: true}

	w.stale.add(event{}) // as for a new address, which has yet to be read
	answer := netlink.Neigh{LinkIndex: cardIndex, IP: gateway.AsSlice(), State: netlink.NUD_REACHABLE}
	answer.HardwareAddr = net.HardwareAddr{2, 0, 0, 0, 0, 1}
	w.learn(&answer, false)
	if len(w.lookups) != 1 {
		t.Fatalf("the gateway's answer has %v looked up", w.lookups)
	}

	w.dests[backend].queued = false
	w.lookups = nil
	w.queueStale()
	if len(w.lookups) != 1 {
		t.Error("the backend is not looked up again once the address has been read")
	}
}

func TestEveryQueuedDestinationIsLookedUp(t *testing.T) {
	addCard(t, "ip addr add 192.0.2.2/24 dev eth0")
	w := startWatching(t, new(card))
	last := addr("10.0.0.0")
	for range 2*lookupsAtOnce + 1 {
		last = last.Next()
		w.Start(last)
	}
	w.await("all have a path", func() bool { return len(w.paths) == 2*lookupsAtOnce+1 })
	sh(t, "ip route add 10.0.0.0/8 via 192.0.2.1")
	for dest := range w.paths {
		w.awaitPath(dest, "it has a gateway", func(p Path) bool { return p.Gateway.IsValid() })
	}
}
