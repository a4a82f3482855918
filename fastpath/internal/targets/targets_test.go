package targets

import (
	"net/netip"
	"runtime"
	"testing"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/mapped"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/spec"
)

var (
	somewhere = flow.Neighbour(0, 1)
	up        = State{Adjacency: somewhere, Health: flow.Up}
)

func newTable(t *testing.T) *flow.Table {
	const flows = 64
	owner := new(flow.Memory)
	t.Cleanup(func() { runtime.KeepAlive(owner) })
	zeroed := func(size int) []byte {
		b, err := mapped.New[byte](owner, size)
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	table, err := flow.New(flow.Memory{
		Extensions: zeroed(flows * flow.ExtensionSize),
		Header:     zeroed(flow.HeaderSize),
		Index:      zeroed(flows * flow.BucketSize),
		Slots:      zeroed(flows * flow.SlotSize),
		Targets:    zeroed(Max * flow.TargetSize),
		Names:      zeroed(Max * flow.NameSize),
	})
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func newSet(t *testing.T, flows *flow.Table) *Set {
	counts, err := counters.New(1, Max, nil)
	if err != nil {
		t.Fatal(err)
	}
	return New(flows, counts)
}

func (s *Set) health(ref flow.Ref) flow.Health {
	_, health := s.flows.Target(ref)
	return health
}

func (s *Set) endNow(a Account) {
	s.Retire(a.Ref)
	s.EndRetired()
}

func TestARetiredTargetServesUntilItIsEnded(t *testing.T) {
	s := newSet(t, newTable(t))
	a := s.Open(1)
	s.SetState(a, up)
	s.Retire(a.Ref)
	same(t, "once retired", s.health(a.Ref), flow.Up)
	s.EndRetired()
	same(t, "once ended", s.health(a.Ref), flow.Gone)
}

func TestAnIDIsReusedOnlyAfterManyOthersAndStartsAfresh(t *testing.T) {
	s := newSet(t, newTable(t))
	first := s.Open(1)
	s.counters.Workers[0].Rows[first.Ref.ID()][counters.FlowsOpened] = 7
	s.endNow(first)
	for range reuseDelay {
		a := s.Open(1)
		same(t, "the id is reused early", a.Ref.ID() == first.Ref.ID(), false)
		s.endNow(a)
	}

	next := s.Open(1)
	s.SetState(next, up)
	same(t, "id", next.Ref.ID(), first.Ref.ID())
	same(t, "the first owner's health", s.health(first.Ref), flow.Gone)
	same(t, "the next owner's counts", s.Counted(next), counters.Row{})
}

func TestOnlyADrainingTargetKeepsAnAdjacencyThatItHasLost(t *testing.T) {
	s := newSet(t, newTable(t))
	a := s.Open(1)
	for health, want := range map[flow.Health]flow.Adjacency{flow.Draining: somewhere, flow.Down: 0} {
		s.SetState(a, up)
		s.SetState(a, State{Health: health})
		got, _ := s.flows.Target(a.Ref)
		same(t, "adjacency", got, want)
	}
}

func TestInheritedTargetsAreTakenOverByNameAndTheRestEnd(t *testing.T) {
	flows := newTable(t)
	last := newSet(t, flows)
	kept, dropped := last.Open(1), last.Open(3)
	last.SetState(kept, up)
	last.SetState(dropped, up)
	gateway := last.OpenGateway(somewhere)

	s := newSet(t, flows)
	s.Inherit()
	same(t, "the target of a known name", s.Open(1).Ref, kept.Ref)
	same(t, "the id of a new one", s.Open(5).Ref.ID(), gateway.ID()+1)
	same(t, "one that nothing has named yet", s.health(dropped.Ref), flow.Up)

	s.EndInherited()
	same(t, "the one that was named", s.health(kept.Ref), flow.Up)
	same(t, "the one that was not", s.health(dropped.Ref), flow.Gone)
	same(t, "the gateway", s.health(gateway), flow.Gone)
}

func TestOnlyATargetThatEndedWithOpenFlowsIsRevived(t *testing.T) {
	s := newSet(t, newTable(t))
	idle, busy := s.Open(1), s.Open(3)
	s.counters.Workers[0].Record(flow.Move{Target: busy.Ref, To: flow.Opening})
	s.endNow(idle)
	s.endNow(busy)

	s.Open(1)
	same(t, "the idle one", s.TakeRevived(), false)
	s.Open(3)
	same(t, "the busy one", s.TakeRevived(), true)
	same(t, "a second time", s.TakeRevived(), false)
}

func TestNamesNeverChange(t *testing.T) {
	key := spec.Key{Addr: netip.MustParseAddrPort("192.0.2.100:80"), Protocol: packet.TCP}
	same(t, "name", NameOf(key, netip.MustParseAddrPort("[2001:db8::11]:8080")), 919323240638794989)
}

func same[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
