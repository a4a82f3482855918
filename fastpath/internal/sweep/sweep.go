// Package sweep removes the flows that no packet comes to remove: those that have
// expired, and those that an edit has forbidden or left without a backend or a source address.
// It also finds the flows that need a worker although no packet comes.
package sweep

import (
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/fragment"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/table"
)

// Interval is how often Sweep is to be called.
const Interval = time.Second

const maxReminders = 4096

// A Sweeper is for one goroutine.
type Sweeper struct {
	current   *table.Current
	flows     *flow.Writer
	fragments *fragment.Store
	reminders chan packet.Tuple

	checked network // the last against which all flows were checked
	// The RuleEdits of the last two purges. Flows are judged twice after
	// an edit, since a worker may add one by the old table just after the first time.
	judged [2]uint64
}

// A network is what makes a flow's source address and its route right. It is compared by its pointers.
type network struct {
	host        *table.Host
	peerSources *table.AddrSet
}

// New returns a Sweeper that removes flows through a writer of its own.
func New(current *table.Current, flows *flow.Writer, fragments *fragment.Store) *Sweeper {
	return &Sweeper{current: current, flows: flows, fragments: fragments, reminders: make(chan packet.Tuple, maxReminders)}
}

// Reminders has the replies' tuples of the flows that have been Connecting for a while. It is never closed.
func (s *Sweeper) Reminders() <-chan packet.Tuple { return s.reminders }

func (s *Sweeper) remind(f *flow.Flow, now flow.Tick) {
	if f.Status().State() != flow.Connecting || s.flows.Idle(f, now) < Interval/2 {
		return
	}
	select {
	case s.reminders <- f.Other:
	default: // the next sweep will find it again
	}
}

// Sweep goes through the flow table once. The time is that of package clock.
func (s *Sweeper) Sweep(now time.Duration) {
	s.fragments.Sweep(now)
	t := s.current.Load()
	if t.Partial { // timeouts and source addresses may be yet to come
		return
	}
	if t.RuleEdits != s.judged[0] {
		s.judged = [2]uint64{s.judged[1], t.RuleEdits}
		s.flows.Purge(s.isForbidden)
	}

	n := s.network()
	changed := n != s.checked
	s.flows.Sweep(flow.TickOf(now), func(f *flow.Flow) (orphaned bool) {
		if _, health := s.flows.Target(f.Target); health == flow.Gone {
			return true
		}
		s.remind(f, flow.TickOf(now))
		if !changed {
			return false
		}
		newest := s.network() // this flow may be younger than the sweep
		s.reroute(f, newest.host)
		return newest.lacksSource(f) && s.current.Load().Elastic(f.Other.Dst()) == nil
	})
	s.checked = n
}

func (s *Sweeper) network() network {
	return network{host: s.current.Load().Host, peerSources: s.current.Sync.PeerSources()}
}

// isForbidden reports whether an open flow has lost the rule that allowed it.
// It is judged by its own service, even if another would now win.
func (s *Sweeper) isForbidden(client *packet.Tuple, f *flow.Flow) bool {
	t := s.current.Load()
	if flow.IsEgress(f.Status(), client, &f.Other) {
		exit := t.Elastic(f.Other.Dst())
		return exit != nil && !exit.LetsOut(client)
	}
	service := t.Owner(client.Dst(), s.flows.Owner(f))
	return service != nil && !service.Policy.ForOpenFlows.Allows(client, false)
}

// reroute puts replies back on the route to their client, if they left it while its gateway was not resolved.
func (s *Sweeper) reroute(f *flow.Flow, h *table.Host) {
	if _, routed := f.Back.Gateway(); routed || !f.Status().Action().Translates() {
		return
	}
	client, live := s.flows.Tuple(f)
	if !live {
		return
	}
	if gateway, routed := h.Routing.GatewayBack(&client, s.flows.Hash(&client)); routed {
		s.flows.SetBack(f, flow.BackVia(gateway))
	}
}

// lacksSource reports whether f's packets would come from an address that is no longer ours to use.
func (n network) lacksSource(f *flow.Flow) bool {
	switch f.Status().Action() {
	case flow.FullNAT:
		from := f.Other.Dst().IP()
		return !n.host.KeepsSource(from) && !(*n.peerSources)[from]
	case flow.Encapsulate:
		return !n.host.KeepsTunnelSource(f.Other.Src().IP())
	case flow.Direct, flow.DNAT:
	}
	return false
}
