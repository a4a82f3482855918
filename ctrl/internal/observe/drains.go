package observe

import (
	"net/netip"

	"github.com/weir-lb/weir/ctrl/model"
)

// drains holds the backends that an operator has taken out of service, here or on a peer.
type drains struct {
	orders   model.Drains
	backends map[netip.AddrPort]bool // port zero stands for all
}

func (d *drains) has(backend netip.AddrPort) bool {
	return d.backends[backend] || d.backends[netip.AddrPortFrom(backend.Addr(), 0)]
}

// Drains returns the orders that stand.
func (o *Observer) Drains() model.Drains { return o.drains.orders }

// AddDrains merges orders with those that stand, and reports whether that has changed them.
func (o *Observer) AddDrains(orders model.Drains) (changed bool) {
	if len(orders) == 0 {
		return false
	}
	merged := o.drains.orders.Merge(orders)
	if merged.Equal(o.drains.orders) {
		return false
	}
	for backend := range o.drains.backends {
		o.Reconsider(backend.Addr())
	}
	o.drains = drains{orders: merged, backends: make(map[netip.AddrPort]bool)}
	for _, backend := range merged.Backends() {
		o.drains.backends[backend] = true
		o.Reconsider(backend.Addr())
	}
	return true
}
