package ctrl

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/dsrprobe"
	"github.com/weir-lb/weir/ctrl/internal/health"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// A probe runs only while packets could be forwarded to its address. So naming
// a backend is no way to reach this machine, its other networks or a VIP.
type probe struct {
	health.Probe // as it runs
	running      bool
	// It queues with the probes of the smallest VIP that has asked for it, so that a large one delays no sharer.
	owner     model.Key
	ownerSize int
}

// probeOf returns the probe of a backend, if it has one. One that its source has
// taken out of service has none: it may well fail, and yet finish its flows.
func probeOf(vip model.VIP, b model.Backend) (health.Probe, bool) {
	check := vip.HealthCheck
	check.Implicit = false // it changes what a verdict means, and not the probe
	if check.Type == model.ProbeNone || b.Readiness == model.Draining || !b.Readiness.Serves() {
		return health.Probe{}, false
	}
	port := cmp.Or(check.Port, b.Addr.Port(), vip.Addr.Port())
	p := health.Probe{Addr: netip.AddrPortFrom(b.Addr.Addr(), port), Check: check}
	if p.Check.Port = 0; vip.Mode.IsDSR() && !check.Direct {
		p.DSR = health.DSR{VIP: vip.Key, Mode: vip.Mode, MAC: b.MAC}
	}
	return p, true
}

func (c *Controller) addProbe(p health.Probe, _ health.Verdict, user model.Key) {
	addr := p.Addr.Addr()
	c.probes[addr] = append(c.probes[addr], probe{Probe: p, owner: user, ownerSize: math.MaxInt})
	c.gate(&c.probes[addr][len(c.probes[addr])-1])
}

// offerOwner makes vip the owner of a probe that it has asked for, unless a smaller one is.
func (c *Controller) offerOwner(key health.Probe, vip model.VIP) {
	if c.verdicts.renewedAlone(key, vip.Key) { // the search is long for a node with thousands of ports
		return
	}
	list := c.probes[key.Addr.Addr()]
	for i := range slices.Backward(list) { // a new one is the last
		p := &list[i]
		if p.Addr != key.Addr || p.Key() != key {
			continue
		}
		if owner := c.vips[p.owner]; owner != nil {
			p.ownerSize = len(owner.Backends)
		}
		if p.owner == vip.Key || len(vip.Backends) < p.ownerSize {
			p.owner, p.ownerSize = vip.Key, len(vip.Backends)
			if p.running {
				c.prober.SetOwner(p.Probe, p.owner)
			}
		}
		return
	}
}

func (c *Controller) removeProbe(p health.Probe) {
	addr := p.Addr.Addr()
	list := c.probes[addr]
	i := slices.IndexFunc(list, func(other probe) bool { return other.Key() == p })
	if list[i].running {
		c.prober.Stop(list[i].Probe)
	}
	if c.probes[addr] = slices.Delete(list, i, i+1); len(list) == 1 {
		delete(c.probes, addr)
	}
}

// gateProbes starts, stops or redirects the probes of addr, after news of it.
func (c *Controller) gateProbes(addr netip.Addr) {
	for i := range c.probes[addr] {
		c.gate(&c.probes[addr][i])
	}
}

func (c *Controller) gateAllProbes() {
	for addr := range c.probes {
		c.gateProbes(addr)
	}
}

func (c *Controller) gate(p *probe) {
	addr := p.Addr.Addr()
	path := c.paths.get(addr)
	way, open := wayOf(p.Probe, path, c.node, c.host), path.Ifindex != 0 && !c.takes(addr)
	if way != nil && way.MAC == [6]byte{} {
		open = false
	}
	if open == p.running && (way == p.Path || way != nil && p.Path != nil && *way == *p.Path) {
		return
	}
	if p.running {
		c.prober.Stop(p.Probe)
	}
	if p.running, p.Path = open, way; open {
		c.prober.Start(p.Probe, c.verdicts.get(p.Key()), p.owner)
	}
}

// wayOf returns nil for a probe that goes only to the backend's own address. One does so too
// if no answer could come from the VIP: this machine has that address, or none in its family.
func wayOf(p health.Probe, path nexthop.Path, node model.Node, host nexthop.Host) *dsrprobe.Path {
	vip := p.DSR.VIP.Addr.Addr()
	if !vip.IsValid() || slices.Contains(host.Addrs, vip) {
		return nil
	}
	way := &dsrprobe.Path{Ifindex: path.Ifindex, MAC: cmp.Or(p.DSR.MAC, path.MAC), Source: path.Source}
	if !way.Source.IsValid() || way.Source.Is4() != vip.Is4() {
		way.Source = addrLike(vip, path.Ifindex, host)
	}
	if p.DSR.Mode.Tunnels() {
		from := tunnelSource(p.Addr.Addr(), node, path)
		if way.TunnelFrom, way.TunnelTo, way.GRE = from.Addr(), p.Addr.Addr(), p.DSR.Mode == model.DSRGRE; from.Contains(way.TunnelFrom.Next()) {
			way.TunnelFrom = way.TunnelFrom.Next()
		}
	}
	if !way.Source.IsValid() {
		return nil
	}
	return way
}

// addrLike returns an address of this machine in the family of other, from the given link if that has one.
func addrLike(other netip.Addr, ifindex int, host nexthop.Host) (found netip.Addr) {
	for _, link := range host.Links {
		i := slices.IndexFunc(link.Addrs, func(p netip.Prefix) bool { return model.Routable(p.Addr()) && p.Addr().Is4() == other.Is4() })
		if i >= 0 && (!found.IsValid() || link.Ifindex == ifindex) {
			found = link.Addrs[i].Addr()
		}
	}
	return found
}
