package fastpath

import (
	"net/netip"
	"slices"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A Flow is a connection, in terms that hold on any machine.
type Flow struct {
	Protocol    uint8
	Client, VIP netip.AddrPort
	// Backend has the VIP's port unless it is translated. Source, only then, is whom it sees.
	Backend, Source netip.AddrPort
	Treatment       Treatment
	State           FlowState
	// ByBackend says which end has brought the State about, and Awaits which acknowledgement would end it.
	ByBackend bool
	Awaits    uint32
	Idle      time.Duration
	// Neighbour, unless zero, is where replies go if no route has a gateway to the client.
	Neighbour [6]byte
}

// Treatment is what is done to a flow's packets.
type Treatment uint8

// The treatments. Their numbers never change.
const (
	Switched Treatment = iota + 1 // they get new MAC addresses
	Tunnelled
	BothTranslated
	DestinationTranslated
	SourceTranslated // they leave for the outside, so VIP and Backend are both their destination
)

var treatments = []flow.Action{Switched - 1: flow.Direct, Tunnelled - 1: flow.Encapsulate, BothTranslated - 1: flow.FullNAT, DestinationTranslated - 1: flow.DNAT, SourceTranslated - 1: flow.FullNAT}

// FlowState is how far a connection has come. Its numbers never change.
type FlowState uint8

var flowStates = []struct {
	state    flow.State
	protocol uint8
	name     string
}{
	{flow.Opening, packet.TCP, "opening"}, {flow.Accepted, packet.TCP, "accepted"}, {flow.Established, packet.TCP, "established"},
	{flow.Challenged, packet.TCP, "challenged"}, {flow.FinSent, packet.TCP, "fin-sent"}, {flow.HalfClosed, packet.TCP, "half-closed"},
	{flow.Closing, packet.TCP, "closing"}, {flow.Leaving, packet.TCP, "leaving"}, {flow.Reset, packet.TCP, "reset"}, {flow.Closed, packet.TCP, "closed"},
	{flow.Answered, packet.UDP, "answered"}, {flow.Streaming, packet.UDP, "streaming"},
}

// stateNumbers is zero for the states that stay on their machine.
var stateNumbers = func() (numbers [16]FlowState) {
	for i, s := range flowStates {
		numbers[s.state] = FlowState(i + 1)
	}
	return numbers
}()

func (s FlowState) known() bool { return s != 0 && int(s) <= len(flowStates) }

func (s FlowState) String() string {
	if !s.known() {
		return "unknown"
	}
	return flowStates[s-1].name
}

// describe returns false for a flow that is not to be told of.
func describe(c *flow.Copy, now flow.Tick) (Flow, bool) {
	client, reply := &c.Tuples[flow.Client], &c.Tuples[flow.Backend]
	by, awaits := c.Status.Details()
	f := Flow{
		Protocol: client.Protocol(), Client: client.Src().AddrPort(), VIP: client.Dst().AddrPort(),
		Treatment: Treatment(slices.Index(treatments, c.Status.Action()) + 1), State: stateNumbers[c.Status.State()],
		ByBackend: by == flow.Backend, Awaits: awaits, Idle: max(now.Sub(c.Seen), 0),
	}
	switch f.Treatment {
	case Switched:
		f.Backend = netip.AddrPortFrom(reply.Src().IP(), f.VIP.Port())
	case Tunnelled:
		f.Backend = netip.AddrPortFrom(reply.Dst().IP(), f.VIP.Port())
	default:
		f.Backend, f.Source = reply.Src().AddrPort(), reply.Dst().AddrPort()
	}
	if isOutbound(c.Status, client, reply) {
		f.Treatment = SourceTranslated
	}
	if _, routed := c.Back.Gateway(); !routed {
		f.Neighbour = flow.Adjacency(c.Back).MAC().Bytes()
	}
	return f, f.State != 0
}

func (f *Flow) wellFormed() bool {
	if !f.State.known() || (flowStates[f.State-1].protocol == packet.TCP) != (f.Protocol == packet.TCP) || f.Protocol == 0 || f.Treatment == 0 || int(f.Treatment) > len(treatments) || f.Idle < 0 {
		return false
	}
	like := func(a netip.AddrPort) bool { return a.IsValid() && a.Addr().Is4() == f.VIP.Addr().Is4() }
	sourced := like(f.Source) && (f.Source.Port() != 0 || f.Protocol != packet.TCP && f.Protocol != packet.UDP)
	switch f.Treatment {
	case BothTranslated:
		return like(f.Client) && like(f.Backend) && sourced
	case SourceTranslated:
		return like(f.Client) && f.Backend == f.VIP && sourced
	case DestinationTranslated:
		return like(f.Client) && like(f.Backend) && f.Source.Addr() == f.Client.Addr()
	}
	return like(f.Client) && f.Backend.Port() == f.VIP.Port()
}

// backendAt returns the one that a flow to the service's port reaches at addr.
func (s *service) backendAt(addr netip.AddrPort, port uint16) *backend {
	find := func(addr netip.AddrPort) *backend {
		i, found := slices.BinarySearchFunc(s.backends, addr, func(b *backend, addr netip.AddrPort) int { return b.endpoint.AddrPort().Compare(addr) })
		if !found {
			return nil
		}
		return s.backends[i]
	}
	if b := find(addr); b != nil || addr.Port() != port {
		return b
	}
	return find(netip.AddrPortFrom(addr.Addr(), 0))
}
