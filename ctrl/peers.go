package ctrl

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// forPeers is the user of the paths to other appliances. No VIP has this key.
var forPeers = model.Key{Protocol: "peers"}

// followPeers keeps the appliances of flow sync resolved, so that the fast path knows the packets that they have balanced.
func (c *Controller) followPeers() {
	peers := c.syncer.Addresses()
	if maps.EqualFunc(peers, c.peers, slices.Equal) {
		return
	}
	for addr := range peers {
		c.paths.acquire(addr, forPeers, nexthop.Path{})
	}
	for addr := range c.peers {
		c.paths.release(addr, forPeers)
	}
	c.peers, c.dirty[forPeers] = peers, true

	before := c.peerAddrs
	c.peerAddrs = make(map[netip.Addr]bool)
	for addr, others := range peers {
		c.peerAddrs[addr] = true
		for _, other := range others {
			c.peerAddrs[other] = true
		}
	}
	for _, addrs := range []map[netip.Addr]bool{before, c.peerAddrs} {
		for addr := range addrs {
			if before[addr] != c.peerAddrs[addr] {
				c.reconsider(addr)
			}
		}
	}
}

// peersOnLink never returns nil.
func (c *Controller) peersOnLink() []fastpath.Peer {
	list := []fastpath.Peer{}
	for addr, others := range c.peers {
		if path := c.paths.get(addr); path.MAC != [6]byte{} && !path.Gateway.IsValid() {
			list = append(list, fastpath.Peer{MAC: path.MAC, Addrs: append([]netip.Addr{addr}, others...)})
		}
	}
	return list
}
