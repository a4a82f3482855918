package ctrl

import (
	"log/slog"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// Preflight returns what an appliance would warn of as it starts on this machine, as far as that can be
// told without sending a packet.
func Preflight(config model.Config, interfaces []string) ([]string, error) {
	c := &Controller{
		log: slog.New(slog.DiscardHandler), node: config.Node, flowSync: config.FlowSync,
		vips: make(map[model.Key]*vip), addrs: make(map[netip.Addr]*address), dirty: make(map[model.Key]bool),
	}
	c.recovery.tally = make(map[BackendState]int)
	c.routing.config = config.BGP
	c.roles.wanted, c.roles.bound = config.Groups, make(map[netip.Addr]bool)
	var backends []netip.Addr
	for _, v := range config.VIPs {
		addr := v.Addr.Addr()
		if c.addrs[addr] == nil {
			c.addrs[addr] = &address{vips: make(map[model.Key]*vip)}
		}
		c.vips[v.Key] = &vip{VIP: v}
		c.addrs[addr].vips[v.Key] = c.vips[v.Key]
		for _, b := range v.Backends {
			backends = append(backends, b.Addr.Addr())
		}
	}

	host, paths, err := nexthop.Snapshot(interfaces, backends)
	if err != nil {
		return nil, err
	}
	c.host = host
	for _, addr := range host.Addrs { // a running appliance may have bound some
		c.roles.bound[addr] = !slices.ContainsFunc(slices.Concat(host.Links, host.Others), func(l nexthop.Link) bool { return l.Owns(addr) })
	}
	c.paths.byKey = make(map[netip.Addr]*watch[nexthop.Path])
	for addr, path := range paths {
		path.MAC = [6]byte{1} // its next hop is given the benefit of the doubt
		c.paths.byKey[addr] = &watch[nexthop.Path]{value: path}
	}
	c.placeGroups()

	for _, v := range c.vips {
		seen := c.observe(v.VIP)
		for i := range seen {
			seen[i].ports = portsReady // they would be reserved
		}
		_, judged := decide(v.VIP, c.node, c.host, seen)
		c.record(v, judged)
	}
	return slices.Concat(c.warnings(), c.obstacles(), c.backendWarnings()), nil
}
