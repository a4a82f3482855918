package fastpath

import (
	"iter"
	"maps"
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A Mirror lets Forwarders on several machines hold each other's flows. No worker ever
// waits for it. Its methods may be called from any goroutine, until the Forwarder is closed.
type Mirror struct {
	publisher *publisher
	now       func() time.Duration

	mu     sync.Mutex
	writer *flow.Writer
}

func (p *publisher) newMirror(now func() time.Duration) *Mirror {
	m := &Mirror{publisher: p, now: now, writer: p.newWriter(p.mirrorCounters())}
	m.writer.Silent = true
	return m
}

// Mirror returns the Forwarder's.
func (f *Forwarder) Mirror() *Mirror { return f.mirror }

// Watch starts or stops the collecting of Changes.
func (m *Mirror) Watch(on bool) { m.publisher.flows.KeepJournal(on) }

// Changes yields each flow that packets have established, closed or kept alive since the last call.
func (m *Mirror) Changes() iter.Seq[Flow] {
	return m.describe(m.publisher.flows.Changes(), func(*flow.Copy, flow.Tick) bool { return true })
}

// Flows yields all that are established, or were so lately.
func (m *Mirror) Flows() iter.Seq[Flow] {
	return m.describe(m.publisher.flows.All(), func(c *flow.Copy, _ flow.Tick) bool {
		return c.Status.State().Shared() || c.Status.State() == flow.Closed
	})
}

// Handshakes yields the TCP connections that have begun within the last second, and are not established yet.
func (m *Mirror) Handshakes() iter.Seq[Flow] {
	return m.describe(m.publisher.flows.All(), func(c *flow.Copy, now flow.Tick) bool {
		return (c.Status.State() == flow.Opening || c.Status.State() == flow.Accepted) && now.Sub(c.Seen) < time.Second
	})
}

func (m *Mirror) describe(copies iter.Seq[*flow.Copy], wanted func(*flow.Copy, flow.Tick) bool) iter.Seq[Flow] {
	return func(yield func(Flow) bool) {
		n, now := 0, flow.TickOf(m.now())
		for c := range copies {
			if !wanted(c, now) {
				continue
			}
			if n++; n%64 == 0 { // the caller may be slow
				now = flow.TickOf(m.now())
			}
			if f, ok := describe(c, now); ok && !yield(f) {
				return
			}
		}
	}
}

// Refusals counts the flows that Insert has left out, by cause.
type Refusals struct {
	Unserved  int // their VIP, mode or backend is not this Forwarder's, or their client is not allowed
	BadSource int // they come from an address or a port that is neither this Forwarder's nor borrowed
	NoRoom    int
	Malformed int
}

// Insert adds flows or brings them up to date, as far as they agree with what is served.
// It leaves an eighth of the table to the flows that begin here.
func (m *Mirror) Insert(flows []Flow) (r Refusals) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.publisher
	t, now, room := p.current.Load(), m.now(), p.flows.Room()
	var c flow.Copy
	for i := range flows {
		f := &flows[i]
		if !f.wellFormed() {
			r.Malformed++
			continue
		}
		var refusals *int
		switch {
		case !p.localise(t, f, &c):
			refusals = &r.Unserved
		case f.Treatment == BothTranslated && !p.maySend(t.host, f.Source) && (f.Source.Addr() != f.VIP.Addr() || t.elastic(c.Tuples[flow.Client].Dst()) == nil):
			refusals = &r.BadSource
		default:
			c.Seen = flow.TickOf(now - f.Idle)
			if outcome := m.writer.Merge(&c, flow.TickOf(now), room > 0); outcome == flow.Full {
				refusals = &r.NoRoom
			} else if outcome == flow.Inserted {
				room--
			}
		}
		if refusals != nil && flowStates[f.State-1].state.Open() { // of the others, nothing is missed
			*refusals++
		}
	}
	return r
}

// localise describes f in this table's terms, if that would have served it.
func (p *publisher) localise(t *table, f *Flow, c *flow.Copy) bool {
	client, vip := packet.NewEndpoint(f.Protocol, f.Client), packet.NewEndpoint(f.Protocol, f.VIP)
	c.Tuples[flow.Client].Set(client, vip)
	s, b := t.carrier(f, &c.Tuples[flow.Client])
	kind := treatments[f.Treatment-1]
	if b == nil || !client.IsHost() || kind == flow.Encapsulate && b.tunnel.sources == 0 {
		return false
	}
	by := flow.Client
	if f.ByBackend {
		by = flow.Backend
	}
	c.Target, c.Owner, c.Status, c.Back = b.account.ref, s.account.ref.ID(), flow.NewStatus(kind, flowStates[f.State-1].state, by, f.Awaits), 0
	hash := p.flows.Hash(&c.Tuples[flow.Client])
	switch kind {
	case flow.Direct:
		c.Tuples[flow.Backend].Set(b.endpoint, client)
	case flow.Encapsulate:
		c.Tuples[flow.Backend], c.Back = b.tunnel.outer(hash), t.backTo(client, f.Neighbour)
	default:
		c.Tuples[flow.Backend].Set(packet.NewEndpoint(f.Protocol, f.Backend), packet.NewEndpoint(f.Protocol, f.Source))
		if gateway, ok := t.gatewayBack(&c.Tuples[flow.Client], hash); ok {
			c.Back = flow.BackVia(gateway)
		} else {
			c.Back = t.backTo(client, f.Neighbour)
		}
	}
	return true
}

// carrier returns no backend unless t would have served f, whose first tuple is given.
func (t *table) carrier(f *Flow, first *packet.Tuple) (*service, *backend) {
	if f.Treatment == SourceTranslated {
		s := t.elastic(packet.NewEndpoint(f.Protocol, f.Source))
		if s == nil || !s.letsOut(first) {
			return nil, nil
		}
		return s, &s.exit.backend
	}
	s, kind := t.service(first.Dst()), treatments[f.Treatment-1]
	if s == nil || s.kind != kind && (s.kind != flow.DNAT || kind != flow.FullNAT) || !s.admits(first.Src()) || !s.guard.open.Allows(first, false) {
		return nil, nil
	}
	return s, s.backendAt(f.Backend, f.VIP.Port())
}

// backTo returns the way to a client as far as it can be known before a packet has come from it.
func (h *host) backTo(client packet.Endpoint, neighbour [6]byte) flow.Back {
	if neighbour == [6]byte{} {
		return 0
	}
	ifindex := h.routing.near(client)
	if ifindex == 0 && len(h.Links) == 1 {
		ifindex = h.Links[0].Ifindex
	}
	return flow.BackTo(h.hop(Hop{ifindex, neighbour}))
}

// maySend keeps a flow from taking the replies to one of the kernel's own connections.
func (p *publisher) maySend(h *host, source netip.AddrPort) bool {
	if shared := h.own[source.Addr()]; !shared {
		return h.keeps(source.Addr()) || (*p.borrowed.Load())[source.Addr()]
	}
	_, free := slices.BinarySearch(h.Ports, source.Port())
	return free
}

// Sources lists the addresses from which flows may come, always in the same order, and the machine's own first.
func (m *Mirror) Sources() []netip.Addr {
	t := m.publisher.current.Load()
	addrs := slices.AppendSeq(slices.Clone(t.Away), maps.Keys(t.own))
	slices.SortFunc(addrs, netip.Addr.Compare)
	addrs = slices.DeleteFunc(slices.Compact(addrs), func(a netip.Addr) bool { return !a.IsGlobalUnicast() || t.floating[a] })
	return append(addrs, t.Floating...)
}

// Borrow sets the Sources of the other machines. Flows may come from those too, and their replies then
// pass there. Flows from any other address end.
func (m *Mirror) Borrow(addrs []netip.Addr) {
	set := make(map[netip.Addr]bool)
	for _, addr := range addrs {
		set[addr] = true
	}
	m.publisher.borrowed.Store(&set)
}

// Generation counts the Updates, and of those the ones that have brought back a backend or a source address whose flows had ended with it.
func (m *Mirror) Generation() (updates, revivals uint64) {
	t := m.publisher.current.Load()
	return t.generation, t.revivals
}

// Owe says that another machine has this one's flows, and hears no more of them. Until Forgive,
// those of them that close stay among Flows, or that machine would bring them back as open.
func (m *Mirror) Owe() { m.publisher.flows.RetainClosed() }

// Forgive undoes Owe.
func (m *Mirror) Forgive() { m.publisher.flows.ReleaseClosed() }

// SetHorizon says that all flows which other machines had at that time have been inserted. A packet that
// may be of such a flow is refused, or guessed at, only if one like it came before then. The zero time lifts that rule.
func (m *Mirror) SetHorizon(t time.Time) {
	horizon := time.Duration(math.MaxInt64)
	if !t.IsZero() {
		horizon = m.now() - time.Since(t)
	}
	m.publisher.horizon.Store(int64(horizon))
}

// mourned names the targets that took open flows with them. Another machine may still have those.
type mourned struct {
	names   map[flow.Name]bool
	revived bool // one is back, in the Update in hand
}

const maxMourned = 1 << 16

func (m *mourned) add(name flow.Name) {
	if m.names == nil || len(m.names) == maxMourned {
		m.names = make(map[flow.Name]bool)
	}
	m.names[name] = true
}

func (m *mourned) strike(name flow.Name) {
	m.revived = m.revived || m.names[name]
	delete(m.names, name)
}
