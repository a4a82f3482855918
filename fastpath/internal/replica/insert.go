package replica

import (
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/fair"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/record"
	"github.com/weir-lb/weir/fastpath/internal/spec"
	"github.com/weir-lb/weir/fastpath/internal/table"
)

// Refusals counts the flows that Insert has left out, by cause.
type Refusals struct {
	Unserved  int // their VIP, mode or backend is not this appliance's, or their client is not allowed
	BadSource int // they come from an address or a port that is neither this appliance's nor a peer's
	NoRoom    int
	Malformed int
}

// Insert adds flows or brings them up to date, as far as they agree with what is served.
// They get their fair share of the table, but leave a little of it to the flows that begin here.
func (r *Replica) Insert(flows []record.Flow) (refused Refusals) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.current.Load()
	now := r.now()
	var c flow.Copy
	for i := range flows {
		f := &flows[i]
		if !record.WellFormed(f) {
			refused.Malformed++
			continue
		}
		lost := 0 // nothing is missed of a flow that has closed
		if record.StatusOf(f).State().Open() {
			lost = 1
		}
		s := r.localise(t, f, &c)
		if s == nil {
			refused.Unserved += lost
			continue
		}
		if f.Treatment.Plain() == record.AsFullNAT && !r.maySendFrom(t, f) {
			refused.BadSource += lost
			continue
		}

		c.Seen = flow.TickOf(now - f.Idle)
		makeRoom := func() bool { return r.makeRoom(t, s, &c, flow.TickOf(now)) }
		if outcome := r.writer.Merge(&c, flow.TickOf(now), makeRoom); outcome == flow.Full {
			refused.NoRoom += lost
		}
	}
	return refused
}

func (r *Replica) makeRoom(t *table.Table, s *table.Service, c *flow.Copy, now flow.Tick) bool {
	if refusal := r.keeper.MakeRoom(t, s, c.Tuples[flow.Client].Src(), now); refusal != fair.Admitted {
		return false
	}
	return r.flows.Cap()-r.flows.Held() > r.flows.Cap()/64
}

// localise fills c with f in this table's terms. It returns f's service, or nil if the table would not have served f.
func (r *Replica) localise(t *table.Table, f *record.Flow, c *flow.Copy) *table.Service {
	client := packet.NewEndpoint(f.Protocol, f.Client)
	request, reply := &c.Tuples[flow.Client], &c.Tuples[flow.Backend]
	request.Set(client, packet.NewEndpoint(f.Protocol, f.VIP))
	c.Status = record.StatusOf(f)
	c.Numbers = record.NumbersOf(f)
	c.Shift = record.ShiftOf(f)
	s, b := servedBy(t, f, c)
	if b == nil || !client.IsHost() {
		return nil
	}
	c.Target = b.Ref()
	c.Owner = s.Ref().ID()

	hash := r.flows.Hash(request)
	switch c.Status.Action() {
	case flow.Direct:
		reply.Set(b.Endpoint, client)
		c.Back = 0
	case flow.Encapsulate:
		if !b.Tunnel.HasSource() {
			return nil
		}
		*reply = b.Tunnel.Outer(hash)
		c.Back = backToNeighbour(t, client, f.Neighbour)
	case flow.FullNAT, flow.DNAT:
		reply.Set(packet.NewEndpoint(f.Protocol, f.Backend), packet.NewEndpoint(f.Protocol, f.Source))
		if gateway, routed := t.Routing.GatewayBack(request, hash); routed {
			c.Back = flow.BackVia(gateway)
		} else {
			c.Back = backToNeighbour(t, client, f.Neighbour)
		}
	}
	return s
}

// servedBy returns no backend unless t would have served f. It needs the client's tuple and the status in c.
func servedBy(t *table.Table, f *record.Flow, c *flow.Copy) (*table.Service, *table.Backend) {
	request := &c.Tuples[flow.Client]
	if f.Treatment == record.AsEgress {
		s := t.Elastic(packet.NewEndpoint(f.Protocol, f.Source))
		if s == nil || !s.LetsOut(request) {
			return nil, nil
		}
		return s, &s.Exit.Backend
	}

	s := t.Service(request.Dst())
	if s == nil || !s.Admits(request.Src()) || !s.Policy.ForOpenFlows.Allows(request, false) {
		return nil, nil
	}
	action := c.Status.Action()
	hairpin := s.Action == flow.DNAT && action == flow.FullNAT
	if action != s.Action && !hairpin {
		return nil, nil
	}
	return s, s.BackendAt(f.Backend, f.VIP.Port())
}

// backToNeighbour returns the way to a client as far as it can be known before a packet has come from it.
func backToNeighbour(t *table.Table, client packet.Endpoint, mac [6]byte) flow.Back {
	if mac == [6]byte{} {
		return 0
	}
	return flow.BackTo(t.Adjacency(spec.Hop{Ifindex: t.LinkTo(client), MAC: mac}))
}

// maySendFrom reports whether f may have its source here. It must not take the replies to the kernel's own connections.
func (r *Replica) maySendFrom(t *table.Table, f *record.Flow) bool {
	addr := f.Source.Addr()
	if addr == f.VIP.Addr() && t.Elastic(packet.NewEndpoint(f.Protocol, f.VIP)) != nil {
		return true // a neighbour's flow to a floating address
	}
	if t.Shares(addr) {
		_, reserved := slices.BinarySearch(t.Ports, f.Source.Port())
		return reserved
	}
	return t.KeepsSource(addr) || (*r.current.Sync.PeerSources())[addr]
}
