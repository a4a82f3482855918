package ctrl

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// With fewer source ports than this, a busy backend soon runs out.
const fewPorts = 4096

const maxNamedBackends = 5

// hostWarnings lists what is valid, and yet likely to lose traffic on this host.
func hostWarnings(node model.Node, vips iter.Seq[model.Key], host nexthop.Host) (list []string) {
	for _, addr := range node.SNAT {
		if !slices.Contains(host.Addrs, addr) && !slices.ContainsFunc(host.Links, func(l nexthop.Link) bool { return l.Has(addr) }) {
			list = append(list, fmt.Sprintf("SNAT address %s is in no interface's subnet, so backends need a route to it through this machine", addr))
		}
	}
	for key := range vips {
		if key.IsElastic() && slices.Contains(host.Addrs, key.Addr.Addr()) {
			list = append(list, fmt.Sprintf("the elastic address %s is this machine's own, so only its forwards are served; take it off the interface", key.Addr.Addr()))
		}
		i, _ := slices.BinarySearch(host.Ports.Ephemeral, key.Addr.Port())
		if i < len(host.Ports.Ephemeral) && key.HasPort(host.Ports.Ephemeral[i]) && slices.Contains(host.Addrs, key.Addr.Addr()) {
			list = append(list, fmt.Sprintf("the kernel may pick the port of %s for a connection of its own, which then fails; add it to net.ipv4.ip_local_reserved_ports", key))
		}
	}
	return list
}

func (p *sharedPorts) warnings() []string {
	if len(p.held) == 0 || p.awaited() || len(p.usable) >= fewPorts {
		return nil
	}
	return []string{"few ports are left for source NAT on this machine's own addresses; " +
		"raise the limit on open files, reserve fewer in net.ipv4.ip_local_reserved_ports, or set snat.addresses"}
}

// groupWarnings lists what would lose connections when a group moves.
func (c *Controller) groupWarnings() (list []string) {
	if len(c.roles.groups) == 0 {
		return nil
	}
	found, lacking := make(map[string]bool), make(map[int]bool)
	for _, addr := range c.roles.snat {
		if slices.Contains(c.host.Addrs, addr) {
			found[fmt.Sprintf("%s is this machine's own, and cannot move with its group; put a free address in snatAddresses", addr)] = true
		} else if !slices.ContainsFunc(c.host.Links, func(l nexthop.Link) bool { return l.Has(addr) }) {
			found[fmt.Sprintf("SNAT address %s is in no interface's subnet, so backends need a route to it through its group's master", addr)] = true
		}
	}
	for _, g := range c.roles.groups {
		for _, addr := range g.guessed {
			found[fmt.Sprintf("%s is on a link with several VRRP groups, and follows group %d; name one in its vrrpInstance", addr, g.ID)] = true
		}
	}
	for _, v := range c.vips {
		switch addr, g := v.Addr.Addr(), c.roles.groupOf(v.Addr.Addr()); {
		case v.HasEgress() && v.VRRPGroup == 0 && (g == nil || len(g.Addrs) == 0):
			found[fmt.Sprintf("the elastic address %s names no VRRP group, so its replies may reach another appliance; name the one that has the inside gateway", addr)] = true
		case g == nil && v.Mode == model.NAT && v.VRRPGroup != model.NoVRRPGroup:
			found[fmt.Sprintf("the nat VIP %s is in no VRRP group, so every appliance announces it; put it in the group that has its backends' gateway", addr)] = true
		case g == nil || g.Priority == 0 || g.Refusal != "":
		case slices.Contains(c.host.Addrs, addr) && !c.roles.bound[addr]:
			found[fmt.Sprintf("%s is on an interface of this machine, and so is answered for whoever is master; remove it there", addr)] = true
		case v.Mode == model.FullNAT && !v.IsElastic() && len(g.Addrs) > 0 && !lacking[g.ID] && c.lacksGroupSource(g, v):
			lacking[g.ID] = true // for the built-in group, the pool's status says so
			found[fmt.Sprintf("VRRP group %d lacks snatAddresses for some of its fullnat VIPs, so their connections end with their appliance; "+
				"give it some or, with flowSync, an address in the backends' subnet", g.ID)] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// lacksGroupSource reports whether the flows to some backend of v would come from an address that does not move with g.
func (c *Controller) lacksGroupSource(g *group, v *vip) bool {
	listed := g.snatFor(v.Addr.Addr())
	return slices.ContainsFunc(v.Backends, func(b model.Backend) bool {
		if slices.ContainsFunc(listed, like(b.Addr.Addr())) { // this runs for all backends, whenever an address is added
			return false
		}
		path := c.paths.get(b.Addr.Addr())
		return path.Ifindex != 0 && len(c.groupSources(g, v.Addr.Addr(), b.Addr.Addr(), path)) == 0
	})
}

// warnings lists those that have no message of their own in the log.
func (c *Controller) warnings() []string {
	list := slices.Concat(hostWarnings(c.node, maps.Keys(c.vips), c.host), c.ports.warnings(), c.groupWarnings())
	slices.Sort(list)
	return list
}

// obstacles lists the groups of which this appliance cannot be master.
func (c *Controller) obstacles() (list []string) {
	for _, g := range c.roles.groups {
		if g.obstacle != "" {
			list = append(list, fmt.Sprintf("this appliance cannot be the master of VRRP group %d: %s", g.ID, g.obstacle))
		}
	}
	return list
}

// backendWarnings names the first few backends that are out of reach or fail their probe.
func (c *Controller) backendWarnings() (list []string) {
	type failure struct {
		vip     model.Key
		backend netip.AddrPort
	}
	compare := func(a, b failure) int { return cmp.Or(a.vip.Compare(b.vip), a.backend.Compare(b.backend)) }
	var (
		first []failure
		total int
	)
	for key, v := range c.vips {
		failing := v.count(Unreachable) + v.count(Unhealthy)
		total += failing
		if failing == 0 || len(first) == maxNamedBackends && key.Compare(first[len(first)-1].vip) > 0 {
			continue
		}
		for addr, j := range v.judged {
			if j.state != Unreachable && j.state != Unhealthy {
				continue
			}
			if i, _ := slices.BinarySearchFunc(first, failure{key, addr}, compare); i < maxNamedBackends {
				first = slices.Insert(first, i, failure{key, addr})
				first = first[:min(len(first), maxNamedBackends)]
			}
		}
	}
	for _, f := range first {
		j := c.vips[f.vip].judged[f.backend]
		list = append(list, fmt.Sprintf("the backend %s of %s is %s: %s", backendName(f.backend), f.vip, j.state, j.reason))
	}
	if total > len(first) {
		list = append(list, fmt.Sprintf("%d more backends are unreachable or unhealthy; see 'weir backends'", total-len(first)))
	}
	return list
}

// warn logs each warning once, when it arises.
func (c *Controller) warn() {
	if !c.configured {
		return
	}
	current := make(map[string]bool)
	for _, warning := range c.warnings() {
		if current[warning] = true; !c.warned[warning] {
			c.log.Warn(warning)
		}
	}
	c.warned = current
}
