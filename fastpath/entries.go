package fastpath

import (
	"iter"
	"net/netip"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
)

// An Entry is a flow, for people to read.
type Entry struct {
	Protocol uint8          `json:"protocol"`
	Client   netip.AddrPort `json:"client"`
	VIP      netip.AddrPort `json:"vip"` // or the destination, of a flow that leaves
	Backend  netip.AddrPort `json:"backend"`
	// Source is whom the backend sees, if addresses are translated.
	Source      netip.AddrPort `json:"source,omitzero"`
	Treatment   string         `json:"treatment"`
	State       string         `json:"state"`
	IdleSeconds float64        `json:"idleSeconds"`
}

var treatmentNames = map[Treatment]string{Switched: "dsr", Tunnelled: "tunnel", BothTranslated: "fullnat", DestinationTranslated: "nat", SourceTranslated: "egress"}

// The states that stay on their machine have no FlowState.
var localStateNames = map[flow.State]string{flow.Unanswered: "unanswered", flow.Unconfirmed: "answered", flow.TimedOut: "expired"}

func entryOf(c *flow.Copy, now flow.Tick) Entry {
	f, shared := describe(c, now)
	e := Entry{f.Protocol, f.Client, f.VIP, f.Backend, f.Source, treatmentNames[f.Treatment], f.State.String(), f.Idle.Round(100 * time.Millisecond).Seconds()}
	if !shared {
		e.State = localStateNames[c.Status.State()]
	}
	return e
}

// Entries yields the flows that a filter picks, in no order. Any goroutine may call it, until the Forwarder is closed.
func (f *Forwarder) Entries(filter Filter) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		now := flow.TickOf(monotonic())
		for c := range f.publisher.flows.All() {
			if filter.matches(c.Tuples[:]...) && !yield(entryOf(c, now)) {
				return
			}
		}
	}
}
