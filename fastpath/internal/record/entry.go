package record

import (
	"net/netip"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
)

// An Entry is a flow, for people to read.
type Entry struct {
	Protocol uint8          `json:"protocol"`
	Client   netip.AddrPort `json:"client"`
	VIP      netip.AddrPort `json:"vip"` // or the destination of an egress flow
	Backend  netip.AddrPort `json:"backend"`
	// Source is whom the backend sees, if addresses are translated.
	Source      netip.AddrPort `json:"source,omitzero"`
	Treatment   string         `json:"treatment"`
	State       string         `json:"state"`
	IdleSeconds float64        `json:"idleSeconds"`
	SYNProxy    bool           `json:"synProxy,omitempty"` // it began with a cookie
}

// EntryOf converts a flow of the table.
func EntryOf(c *flow.Copy, now flow.Tick) Entry {
	f := Describe(c, now)
	e := Entry{
		Protocol:    f.Protocol,
		Client:      f.Client,
		VIP:         f.VIP,
		Backend:     f.Backend,
		Source:      f.Source,
		Treatment:   treatments[f.Treatment].name,
		State:       f.State.String(),
		IdleSeconds: f.Idle.Round(100 * time.Millisecond).Seconds(),
		SYNProxy:    c.Status.Shifted() || c.Status.State() == flow.Connecting,
	}
	if name, local := localStateNames[c.Status.State()]; local {
		e.State = name
	}
	return e
}
