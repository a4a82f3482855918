package ctrl

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// With fewer source ports than this, a busy backend soon runs out.
const fewPorts = 8192

// warnings lists what is valid, and yet likely to lose traffic on this host.
func warnings(node model.Node, vips iter.Seq[model.Key], host nexthop.Host) (list []string) {
	if len(node.SNAT) == 0 && len(host.Ports.Free) < fewPorts {
		list = append(list, "few ports are left for source NAT on this machine's own addresses; narrow net.ipv4.ip_local_port_range, or set snat.addresses")
	}
	for _, addr := range node.SNAT {
		if !slices.Contains(host.Addrs, addr) && !slices.ContainsFunc(host.Links, func(l nexthop.Link) bool { return l.Has(addr) }) {
			list = append(list, fmt.Sprintf("SNAT address %s is in no interface's subnet, so backends need a route to it through this machine", addr))
		}
	}
	for key := range vips {
		i, _ := slices.BinarySearch(host.Ports.Ephemeral, key.Addr.Port())
		if i < len(host.Ports.Ephemeral) && key.HasPort(host.Ports.Ephemeral[i]) && slices.Contains(host.Addrs, key.Addr.Addr()) {
			list = append(list, fmt.Sprintf("the kernel may pick the port of %s for a connection of its own, which then fails; add it to net.ipv4.ip_local_reserved_ports", key))
		}
	}
	return list
}

// warn logs each warning once, when it arises.
func (c *Controller) warn() {
	if !c.configured {
		return
	}
	current := make(map[string]bool)
	for _, warning := range warnings(c.node, maps.Keys(c.vips), c.host) {
		if current[warning] = true; !c.warned[warning] {
			c.log.Warn(warning)
		}
	}
	c.warned = current
}
