package flow

import (
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// laneCarries gives the express program a UDP packet whose flow has the action and the adjacency.
func laneCarries(t *testing.T) func(Action, Adjacency) bool {
	const (
		loopback          = 1 // on which a test run receives
		xdpPass, xdpTX    = 2, 3
		ourMAC, clientMAC = 2, 4
	)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	maps, err := bpf.NewMaps(64, 1)
	check(err)
	t.Cleanup(func() { check(maps.Close()) })
	lane, err := bpf.NewExpress(maps)
	check(err)
	t.Cleanup(func() { check(lane.Close()) })
	ports := []bpf.Port{{Ifindex: loopback, Returns: true}}
	check(lane.SetLink(0, bpf.Link{MAC: ourMAC, MTU: 1500, TunnelMTU: 1500, Ports: ports}))
	steering, err := lane.NewSteering(map[uint16]int{0: 0}, false)
	check(err)
	t.Cleanup(func() { check(steering.Close()) })

	w := New(Memory{maps.Header, maps.Index, maps.Slots, maps.Targets, maps.Names}).NewWriter(ignore)
	end := func(addr string) packet.Endpoint {
		return packet.NewEndpoint(packet.UDP, netip.MustParseAddrPort(addr))
	}
	c := Copy{Spec: Spec{Target: w.NewTarget(0), Back: BackTo(Neighbour(0, clientMAC))}}
	c.Tuples[Client].Set(end("198.51.100.7:40000"), end("192.0.2.1:80"))
	c.Tuples[Backend].Set(end("10.0.0.9:8080"), end("10.0.0.1:2000"))
	p := packet.Packet{Buffer: make([]byte, 256)}
	p.Compose(&c.Tuples[Client], clientMAC, ourMAC)

	return func(action Action, adjacency Adjacency) bool {
		w.Purge(func(*packet.Tuple, *Flow) bool { return true })
		w.SetTarget(c.Target, adjacency, Up)
		c.Status = NewStatus(action, Streaming, 0, 0)
		w.insertCopy(&c, 0)
		verdict, err := steering.Program().Run(&ebpf.RunOptions{Data: p.Frame})
		check(err)
		if verdict != xdpTX && verdict != xdpPass {
			t.Fatalf("action %#x to %#x: verdict %d", action, adjacency, verdict)
		}
		return verdict == xdpTX
	}
}

func TestTheLaneCarriesOnlyKnownActionsToNeighbours(t *testing.T) {
	carries := laneCarries(t)
	known := map[Action]bool{Direct: true, Encapsulate: true, FullNAT: true, DNAT: true}
	for bits := range actionMask + 1 {
		if bits&^actionMask != 0 {
			continue
		}
		action := Action(bits)
		if got := carries(action, Neighbour(0, 6)); got != known[action] {
			t.Errorf("action %#x: carried is %v", action, got)
		}
		if carries(action, Kernel(0)) || carries(action, 0) {
			t.Errorf("action %#x was carried without a neighbour", action)
		}
	}
}
