package ctrl

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/health"
	"github.com/weir-lb/weir/ctrl/model"
)

// The probes of one address run only while packets could be forwarded to it. So
// naming a backend is no way to reach this machine, its other networks or a VIP.
type probes struct {
	list    []health.Probe
	running bool
	owner   netip.Addr // of the VIP that asked last
}

// probeOf returns the probe of a backend, if it has one. One that its source has
// taken out of service has none: it may well fail, and yet finish its flows.
func probeOf(vip model.VIP, b model.Backend) (health.Probe, bool) {
	check := vip.HealthCheck
	if check.Type == model.ProbeNone || b.Readiness == model.Draining || !b.Readiness.Serves() {
		return health.Probe{}, false
	}
	addr := b.Addr
	if check.Port != 0 {
		addr, check.Port = netip.AddrPortFrom(addr.Addr(), check.Port), 0
	}
	return health.Probe{Addr: addr, Check: check}, true
}

func (c *Controller) addProbe(probe health.Probe, sofar health.Verdict, user model.Key) {
	addr := probe.Addr.Addr()
	p := c.probes[addr]
	if p.running {
		c.prober.Start(probe, sofar, user.Addr.Addr())
	}
	c.probes[addr] = probes{append(p.list, probe), p.running, user.Addr.Addr()}
	c.gateProbes(addr)
}

func (c *Controller) removeProbe(probe health.Probe) {
	addr := probe.Addr.Addr()
	p := c.probes[addr]
	if p.running {
		c.prober.Stop(probe)
	}
	i := slices.Index(p.list, probe)
	if c.probes[addr] = (probes{slices.Delete(p.list, i, i+1), p.running, p.owner}); len(p.list) == 1 {
		delete(c.probes, addr)
	}
}

// gateProbes starts or stops the probes of addr, after news of it.
func (c *Controller) gateProbes(addr netip.Addr) {
	p, open := c.probes[addr], c.paths.get(addr).Ifindex != 0 && !c.takes(addr)
	if len(p.list) == 0 || p.running == open {
		return
	}
	c.probes[addr] = probes{p.list, open, p.owner}
	for _, probe := range p.list {
		if open {
			c.prober.Start(probe, c.verdicts.get(probe), p.owner)
		} else {
			c.prober.Stop(probe)
		}
	}
}
