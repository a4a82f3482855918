package ctrl

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// Flows may leave for hosts on a link. So many of those are kept resolved, which is half the kernel's default table.
const maxNeighbours = 512

// forNeighbours is the user of their paths. No VIP has this key.
var forNeighbours model.Key

// meet starts to follow a host for which the fast path has a packet. If there are too many, one that has not answered goes first.
func (c *Controller) meet(addr netip.Addr) {
	if slices.Contains(c.neighbours, addr) {
		return
	}
	if len(c.neighbours) == maxNeighbours {
		i := max(slices.IndexFunc(c.neighbours, func(a netip.Addr) bool { return c.paths.get(a).MAC == [6]byte{} }), 0)
		c.paths.release(c.neighbours[i], forNeighbours)
		c.neighbours = slices.Delete(c.neighbours, i, i+1)
	}
	c.paths.acquire(addr, forNeighbours, nexthop.Path{})
	c.neighbours, c.dirty[forNeighbours] = append(c.neighbours, addr), true
}

// neighbourHops also forgets those that have fallen silent, or are no longer on a link.
func (c *Controller) neighbourHops() map[netip.Addr]fastpath.Hop {
	hops := make(map[netip.Addr]fastpath.Hop)
	c.neighbours = slices.DeleteFunc(c.neighbours, func(addr netip.Addr) bool {
		path := c.paths.get(addr)
		if path.Silent || path.NoRoute != "" {
			c.paths.release(addr, forNeighbours)
			return true
		}
		if path.MAC != [6]byte{} {
			hops[addr] = fastpath.Hop{Ifindex: path.Ifindex, MAC: path.MAC}
		}
		return false
	})
	return hops
}
