package ctrl

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/announce"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
)

// announce answers on each link for the addresses that can be forwarded, and binds those that the kernel is to have.
func (c *Controller) announce() {
	var addrs []netip.Addr
	if len(c.faults) == 0 {
		addrs = slices.AppendSeq(c.sources(), maps.Keys(c.addrs))
	}
	c.roles.everywhere = c.inSecondSubnets()
	states := make(map[int]announce.State)
	for _, link := range c.host.Links {
		if !link.Missing {
			states[link.Ifindex] = announce.State{MAC: link.MAC, Addrs: answerable(link, addrs, &c.roles)}
		}
	}
	err := c.announcers.Set(states)
	if err != nil && c.unannounced == nil {
		c.log.Error("cannot answer ARP and NDP, and will try again", "error", err)
	}
	c.unannounced = err
	c.roles.binder.Set(c.bindings())
}

// sources lists the addresses that are the fast path's alone.
func (c *Controller) sources() []netip.Addr { return slices.Concat(c.node.SNAT, c.roles.snat) }

// answerable returns those of addrs for which this appliance answers ARP or NDP on a link, each with its group's term.
func answerable(link nexthop.Link, addrs []netip.Addr, r *roles) map[netip.Addr]int {
	answered := make(map[netip.Addr]int)
	for _, addr := range addrs {
		term, here := 1, link.Has(addr) || r.everywhere[addr]
		if g := r.groupOf(addr); g != nil {
			term, here = r.term(g), here || g.homes[addr] == link.Ifindex
		}
		if link.Up && here && term != 0 && !link.Owns(addr) {
			answered[addr] = term
		}
	}
	return answered
}
