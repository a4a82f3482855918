package nexthop

import (
	"net"
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"
)

func TestAGatewaysNewsLeavesOtherEventsTheirLookups(t *testing.T) {
	gateway, backend := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("198.51.100.11")
	w := newWatcher(nil, new(card))
	w.ifindexes, w.ways[backend] = []int{cardIndex}, new(way)
	w.neighbours[neighbourKey{cardIndex, gateway}] = &neighbour{gateway: true, silent: true}

	w.suspects.add(event{}) // as for a new address, which has yet to be read
	answer := netlink.Neigh{LinkIndex: cardIndex, IP: gateway.AsSlice(), State: netlink.NUD_REACHABLE}
	answer.HardwareAddr = net.HardwareAddr{2, 0, 0, 0, 0, 1}
	w.learn(&answer, false)
	if len(w.doubted) != 1 {
		t.Fatalf("the gateway's answer has %v looked up", w.doubted)
	}

	w.ways[backend].doubted, w.doubted = false, nil
	w.doubt()
	if len(w.doubted) != 1 {
		t.Error("the backend is not looked up again once the address has been read")
	}
}
