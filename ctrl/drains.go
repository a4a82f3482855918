package ctrl

import (
	"context"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/flowsync"
	"github.com/weir-lb/weir/ctrl/model"
)

// drains holds the backends that an operator has taken out of service, here or on a peer.
type drains struct {
	orders   model.Drains
	backends map[netip.AddrPort]bool // port zero stands for all
	changed  chan struct{}

	told    flowsync.Notice
	unheard bool // the appliance has BGP peers, and no session
}

func (d *drains) has(backend netip.AddrPort) bool {
	return d.backends[backend] || d.backends[netip.AddrPortFrom(backend.Addr(), 0)]
}

// Drains returns the orders that stand.
func (c *Controller) Drains(ctx context.Context) (orders model.Drains, err error) {
	err = c.ask(ctx, func() { orders = c.drains.orders })
	return orders, err
}

// DrainsChanged has a value when Drains would return something new.
func (c *Controller) DrainsChanged() <-chan struct{} { return c.drains.changed }

func (c *Controller) addDrains(orders model.Drains) {
	d := &c.drains
	if len(orders) == 0 {
		return
	}
	merged := d.orders.Merge(orders)
	if merged.Equal(d.orders) {
		return
	}
	for backend := range d.backends {
		c.reconsider(backend.Addr())
	}
	d.orders, d.backends = merged, make(map[netip.AddrPort]bool)
	for _, backend := range merged.Backends() {
		d.backends[backend] = true
		c.reconsider(backend.Addr())
	}
	d.told.Drains = merged
	c.syncer.SetNotice(d.told)
	select {
	case d.changed <- struct{}{}:
	default:
	}
}

// tellPeers lets them know whether they can leave the traffic to this appliance.
func (c *Controller) tellPeers() {
	d := &c.drains
	serving := c.standing().unfit == "" && c.recovery.joined && !d.unheard
	if serving != d.told.Serving {
		d.told.Serving = serving
		c.syncer.SetNotice(d.told)
	}
}

// checkSessions is periodic, since the speaker tells nobody of a session's state.
func (c *Controller) checkSessions() {
	peers := c.routing.speaker.Peers()
	c.drains.unheard = len(peers) > 0 && !slices.ContainsFunc(peers, func(p PeerStatus) bool { return p.State == PeerEstablished })
}
