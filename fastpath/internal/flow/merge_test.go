package flow

import (
	"encoding/binary"
	"net/netip"
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A node is one appliance of a pair. It has at most one flow, which is TCP under NAT.
type node struct {
	*Writer
	t    *testing.T
	spec Spec
}

func newNode(t *testing.T) *node {
	n := &node{Writer: newTable(t, 64).NewWriter(ignore), t: t}
	end := func(addr string) packet.Endpoint {
		return packet.NewEndpoint(packet.TCP, netip.MustParseAddrPort(addr))
	}
	n.spec = Spec{Target: n.NewTarget(0), Status: NewStatus(FullNAT, Established, 0, 0)}
	n.spec.Numbers = Idle(NewProgress(1000, 5000))
	n.spec.Tuples[Client].Set(end("198.51.100.7:40000"), end("192.0.2.1:80"))
	n.spec.Tuples[Backend].Set(end("10.0.0.9:8080"), end("10.0.0.1:2000"))
	n.SetTarget(n.spec.Target, Neighbour(0, 2), Up)
	n.KeepJournal(true)
	n.connect(0)
	return n
}

// connect replaces the flow by a new connection with the same tuples.
func (n *node) connect(at time.Duration) {
	n.Purge(func(*packet.Tuple, *Flow) bool { return true })
	n.insertCopy(&Copy{Spec: n.spec, Seen: TickOf(at)}, TickOf(at))
}

type segment struct {
	from     Side
	flags    packet.Flags
	seq, ack uint32
}

// orderlyClose returns the four segments of one that first begins, when the two ends have reached these numbers.
func orderlyClose(first Side, own, other uint32) []segment {
	return []segment{
		{first, packet.FIN | packet.ACK, own, other},
		{1 - first, packet.ACK, other, own + 1},
		{1 - first, packet.FIN | packet.ACK, other, own + 1},
		{first, packet.ACK, own + 1, other + 1},
	}
}

func (n *node) forward(at time.Duration, segments ...segment) {
	const tcp = packet.EthernetLen + 20
	for _, s := range segments {
		q := &Query{Packet: packet.Packet{Buffer: make([]byte, 256)}}
		q.Compose(&n.spec.Tuples[s.from], 2, 4)
		binary.BigEndian.PutUint32(q.Frame[tcp+4:], s.seq)
		binary.BigEndian.PutUint32(q.Frame[tcp+8:], s.ack)
		q.Frame[tcp+13] = byte(s.flags)
		q.Parse(4)
		n.Lookup([]*Query{q}, TickOf(at))
		if !q.Found {
			n.t.Fatalf("no flow for %+v", s)
		}
		n.advance(q, TickOf(at))
	}
}

func (n *node) record() *Copy {
	for c := range n.All() {
		return new(*c)
	}
	n.t.Fatal("the flow is gone")
	return nil
}

// exchange has each merge the other's flow. The two records cross on their way.
func exchange(a, b *node, at time.Duration) {
	fromA, fromB := a.record(), b.record()
	a.Merge(fromB, TickOf(at), hasRoom)
	b.Merge(fromA, TickOf(at), hasRoom)
}

func hasRoom() bool { return true }

func expectState(t *testing.T, want State, nodes ...*node) {
	t.Helper()
	for i, n := range nodes {
		if got := n.record().Status.State(); got != want {
			t.Errorf("node %d has state %d, want %d", i, got, want)
		}
	}
}

func TestAStaleFINDoesNotReopenAClosedFlow(t *testing.T) {
	for _, first := range []Side{Client, Backend} {
		sent := [2]uint32{1000, 5000}
		segments := orderlyClose(first, sent[first], sent[1-first])
		// The thawed master finds the start of the close in its receive ring.
		for stale := 1; stale < len(segments); stale++ {
			thawed, successor := newNode(t), newNode(t)
			successor.forward(time.Second, segments...)
			thawed.forward(10*time.Second, segments[:stale]...)
			exchange(thawed, successor, 10*time.Second)
			expectState(t, Closed, thawed, successor)
		}
	}
}

func TestAClosedFlowGivesWayToANewConnection(t *testing.T) {
	// The peer may first hear of the new connection in any of these states.
	for sent, want := range []State{Established, FinSent, HalfClosed, Closing} {
		master, peer := newNode(t), newNode(t)
		master.forward(time.Second, orderlyClose(Client, 1000, 5000)...)
		exchange(master, peer, time.Second)
		expectState(t, Closed, master, peer)

		master.spec.Numbers = Idle(NewProgress(70000, 90000))
		master.connect(10 * time.Second)
		master.forward(10*time.Second, orderlyClose(Client, 70000, 90000)[:sent]...)
		exchange(master, peer, 10*time.Second)
		expectState(t, want, master, peer)
	}
}

func TestTwoTablesThatEachSawOneFINCloseTheFlow(t *testing.T) {
	segments := orderlyClose(Client, 1000, 5000)
	a, b, thawed := newNode(t), newNode(t), newNode(t)
	a.forward(time.Second, segments[0])
	b.forward(time.Second, segments[2])
	exchange(a, b, time.Second)
	expectState(t, Closed, a, b)

	thawed.forward(10*time.Second, segments[:2]...)
	exchange(thawed, b, 10*time.Second)
	expectState(t, Closed, thawed, b)
}

// A peer of an earlier release sends no sequence numbers in these two states.
func TestACloseWithoutSequenceNumbersEndsNoLaterConnection(t *testing.T) {
	a, b := newNode(t), newNode(t)
	a.spec.Status = NewStatus(FullNAT, Closed, 0, 0)
	b.spec.Numbers = UnknownNumbers()
	a.connect(time.Second)
	b.spec.Status = NewStatus(FullNAT, HalfClosed, Client, 0)
	b.connect(10 * time.Second)
	exchange(a, b, 10*time.Second)
	expectState(t, HalfClosed, a, b)
}

// An end that has closed its socket answers a stale FIN with a reset, which may come before the record of that FIN.
func TestAResetAfterTheCloseDoesNotLetAStaleFINIn(t *testing.T) {
	segments := orderlyClose(Client, 1000, 5000)
	thawed, successor := newNode(t), newNode(t)
	successor.forward(time.Second, segments...)
	thawed.forward(10*time.Second, segments[0])
	successor.forward(10*time.Second, segment{Backend, packet.RST, 5000, 0})
	exchange(thawed, successor, 10*time.Second)
	expectState(t, Closed, thawed, successor)
}

// The client's FIN is known here only from a peer of an earlier release, and so without its number.
func TestACloseWithOneSequenceNumberEndsNoLaterConnection(t *testing.T) {
	own, earlier := newNode(t), newNode(t)
	earlier.spec.Status = NewStatus(FullNAT, HalfClosed, Client, 0)
	earlier.spec.Numbers = UnknownNumbers()
	earlier.connect(time.Second)
	own.forward(time.Second, orderlyClose(Client, 1000, 5000)[2])
	own.Merge(earlier.record(), TickOf(time.Second), hasRoom)
	expectState(t, Closed, own)

	earlier.connect(10 * time.Second)
	own.Merge(earlier.record(), TickOf(10*time.Second), hasRoom)
	expectState(t, HalfClosed, own)
}
