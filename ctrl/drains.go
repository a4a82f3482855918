package ctrl

import "net/netip"

// drains holds the backends that the operator has taken out of service. Port zero stands for all.
type drains map[netip.AddrPort]bool

func (d drains) has(backend netip.AddrPort) bool {
	return d[backend] || d[netip.AddrPortFrom(backend.Addr(), 0)]
}

func (c *Controller) setDrains(list []netip.AddrPort) {
	for backend := range c.drains {
		c.reconsider(backend.Addr())
	}
	c.drains = make(drains)
	for _, backend := range list {
		c.drains[backend] = true
		c.reconsider(backend.Addr())
	}
}
