package ctrl

import (
	"errors"
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

func (c *Controller) setHost(host nexthop.Host) {
	if !slices.Equal(host.Addrs, c.host.Addrs) {
		c.dirtyAll()
		defer c.gateAllProbes()
	}
	c.routing.dirty = c.routing.dirty || !reflect.DeepEqual(host.Links, c.host.Links)
	c.host, c.hostDirty, c.addrsDirty = host, true, true
	c.flux.Set(host)
	c.placeGroups()
	c.configureSync()
}

func (c *Controller) dirtyAll() {
	for key := range c.vips {
		c.dirty[key] = true
	}
}

// flush hands what has changed to the fast path, and only then announces it.
func (c *Controller) flush() error {
	c.addDrains(c.syncer.TakeDrains())
	err := c.publish()
	c.checkFaults()
	if c.addrsDirty {
		c.addrsDirty = false
		c.announce()
		c.warn()
	}
	c.recover()
	c.stand()
	c.tellPeers()
	err = errors.Join(err, c.publish()) // which those two may have cause for
	c.advertise()
	return err
}

func (c *Controller) publish() error {
	c.followPorts()
	if !c.hostDirty && len(c.dirty) == 0 && len(c.removed) == 0 {
		return nil
	}
	return c.forwarder.Apply(c.update())
}

func (c *Controller) update() fastpath.Update {
	u := fastpath.Update{Removed: c.removed}
	if c.hostDirty {
		u.Host = &fastpath.Host{Addrs: c.host.Addrs, Away: c.host.Lost, Ports: c.ports.usable, SNAT: c.sources()}
		u.Host.Floating = slices.SortedFunc(maps.Keys(c.roles.floating), netip.Addr.Compare)
		u.Host.Routes, u.Host.Rules, u.Host.Tables = c.host.Routes, c.host.Rules, c.host.Tables
		u.Host.TunnelSources, u.Host.TunnelMTU = c.node.Tunnel.Sources, c.node.Tunnel.MTU
		for _, link := range c.host.Links {
			u.Host.Links = append(u.Host.Links, link.Link)
		}
	}
	if c.dirty[forNeighbours] || c.hostDirty {
		u.Neighbours = c.neighbourHops()
	}
	if c.dirty[forPeers] {
		u.Peers = c.peersOnLink()
	}
	guards := make(map[*model.FlowPolicy]*fastpath.Guard)
	for key := range c.dirty {
		if v := c.vips[key]; v != nil { // or else it is only staged
			service, judged := decide(v.VIP, c.node, c.host, c.observe(v.VIP))
			if guards[v.FlowPolicy] == nil {
				guards[v.FlowPolicy] = fastGuard(v.FlowPolicy, !c.edited[key].IsZero(), c.names.get)
			}
			service.Guard = guards[v.FlowPolicy]
			c.record(v, judged)
			c.routing.unruled[key.Addr.Addr()] = true
			u.Services = append(u.Services, service)
		}
	}
	clear(c.dirty)
	c.removed, c.hostDirty = nil, false
	return u
}

// record keeps the judgements of v's backends, and logs the news among them.
func (c *Controller) record(v *vip, judged []judgement) {
	before := v.judged
	c.recovery.count(v, -1)
	defer c.recovery.count(v, +1)
	v.probed = v.HealthCheck.Type != model.ProbeNone
	v.tally = tallyOf(judged)
	v.judged = make(map[netip.AddrPort]judgement, len(judged))
	for i, j := range judged {
		addr := v.Backends[i].Addr
		v.judged[addr] = j
		switch was := before[addr].state; {
		case j.state == was || j.state == Pending || j.state == Draining || j.state == Unready || j.state == BackendDrained:
		case j.state != Healthy:
			c.log.Warn("backend "+string(j.state), "vip", v.Key, "backend", backendName(addr), "reason", j.reason)
		case was == Unhealthy || was == Unreachable:
			c.log.Info("backend healthy", "vip", v.Key, "backend", backendName(addr))
		}
	}
}

func (c *Controller) checkFaults() {
	faults := c.forwarder.Faults()
	if !slices.ContainsFunc(c.host.Links, func(l nexthop.Link) bool { return l.Up }) {
		faults = append(faults, "no interface has a link; see 'ip link'")
	}
	if slices.Equal(faults, c.faults) {
		return
	}
	for _, fault := range faults {
		c.log.Error("not ready", "reason", fault)
	}
	if len(faults) == 0 {
		c.log.Info("ready again")
	}
	c.faults, c.addrsDirty, c.routing.dirty = faults, true, true
}
