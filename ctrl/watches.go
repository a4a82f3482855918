package ctrl

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/health"
	"github.com/weir-lb/weir/ctrl/internal/names"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// watches holds the latest value of each thing that some VIP depends on, and
// has it observed for just that long.
type watches[K health.Probe | netip.Addr | string, V observed] struct {
	start func(K, V, model.Key)
	stop  func(K)
	byKey map[K]*watch[V]
}

type observed interface {
	health.Verdict | nexthop.Path | names.Answer
}

type watch[V observed] struct {
	value V
	// Nearly all have one user, and a map for each would be a quarter of a large cluster's memory.
	first     model.Key
	firstUses int
	others    map[model.Key]int
}

// acquire starts from the value initial, if key was not watched before.
func (w *watches[K, V]) acquire(key K, user model.Key, initial V) {
	if w.byKey == nil {
		w.byKey = make(map[K]*watch[V])
	}
	if w.byKey[key] == nil {
		w.byKey[key] = &watch[V]{value: initial, first: user}
		w.start(key, initial, user)
	}
	switch found := w.byKey[key]; {
	case user == found.first:
		found.firstUses++
	case found.others == nil:
		found.others = map[model.Key]int{user: 1}
	default:
		found.others[user]++
	}
}

func (w *watches[K, V]) release(key K, user model.Key) {
	found := w.byKey[key]
	if user == found.first {
		found.firstUses--
	} else if found.others[user]--; found.others[user] == 0 {
		delete(found.others, user)
	}
	if found.firstUses == 0 && len(found.others) == 0 {
		delete(w.byKey, key)
		w.stop(key)
	}
}

// renewedAlone reports whether user has acquired key again, and nobody else has it.
func (w *watches[K, V]) renewedAlone(key K, user model.Key) bool {
	found := w.byKey[key]
	return found.first == user && found.firstUses > 1 && len(found.others) == 0
}

func (w *watches[K, V]) get(key K) (value V) {
	if found := w.byKey[key]; found != nil {
		value = found.value
	}
	return value
}

// set records a value, and adds the VIPs that depend on it to dirty.
func (w *watches[K, V]) set(key K, value V, dirty map[model.Key]bool) {
	if found := w.byKey[key]; found != nil {
		if found.value = value; found.firstUses > 0 {
			dirty[found.first] = true
		}
		for user := range found.others {
			dirty[user] = true
		}
	}
}

// watch starts observing vip's backends. One whose probe changes keeps its verdict, for the new probe to overturn.
func (c *Controller) watch(vip model.VIP) {
	verdicts := make(map[netip.AddrPort]health.Verdict)
	if old := c.vips[vip.Key]; old != nil {
		for _, b := range old.Backends {
			switch old.judged[b.Addr].state {
			case Healthy:
				verdicts[b.Addr] = health.Verdict{Known: true, Healthy: true}
			case Unhealthy:
				probe, _ := probeOf(old.VIP, b)
				verdicts[b.Addr] = c.verdicts.get(probe)
			}
		}
	}
	for _, name := range vip.FlowPolicy.Names() {
		c.names.acquire(name, vip.Key, names.Answer{})
	}
	for _, b := range vip.Backends {
		c.paths.acquire(b.Addr.Addr(), vip.Key, nexthop.Path{})
		if probe, ok := probeOf(vip, b); ok {
			c.verdicts.acquire(probe, vip.Key, cmp.Or(verdicts[b.Addr], health.Verdict{Known: b.Readiness == model.Ready, Healthy: b.Readiness == model.Ready}))
			c.offerOwner(probe, vip)
		}
	}
}

func (c *Controller) unwatch(vip model.VIP) {
	for _, name := range vip.FlowPolicy.Names() {
		c.names.release(name, vip.Key)
	}
	for _, b := range vip.Backends {
		c.paths.release(b.Addr.Addr(), vip.Key)
		if probe, ok := probeOf(vip, b); ok {
			c.verdicts.release(probe, vip.Key)
		}
	}
}

func (c *Controller) observe(vip model.VIP) []observation {
	seen, ports := make([]observation, len(vip.Backends)), c.ports.supply(vip.Protocol)
	g := c.mastered(vip)
	for i, b := range vip.Backends {
		probe, _ := probeOf(vip, b)
		path := c.paths.get(b.Addr.Addr())
		seen[i] = observation{
			path: path, verdict: c.verdicts.get(probe), taken: c.takes(b.Addr.Addr()), drained: c.drains.has(b.Addr),
			sources: c.groupSources(g, vip.Addr.Addr(), b.Addr.Addr(), path), doubtful: c.recovery.shaken, ports: ports,
		}
		seen[i].peer = c.peerAddrs[b.Addr.Addr()]
		seen[i].bound = c.bindsSource(seen[i].sources)
	}
	return seen
}

// takes reports whether packets for addr are steered to the workers.
func (c *Controller) takes(addr netip.Addr) bool {
	return c.addrs[addr] != nil || slices.Contains(c.node.SNAT, addr) || slices.Contains(c.roles.snat, addr)
}

// reconsider judges again the backends at an address, after a change in whether it is taken or drained.
func (c *Controller) reconsider(addr netip.Addr) {
	c.paths.set(addr, c.paths.get(addr), c.dirty)
	c.gateProbes(addr)
}
