package nexthop

import (
	"net"
	"net/netip"
	"reflect"

	"github.com/weir-lb/weir/fastpath"
)

// Host is the machine's network state. Its slices are never changed.
type Host struct {
	Links  []Link       // the watched interfaces, in their order
	Others []Link       // all the rest
	Addrs  []netip.Addr // of all interfaces, floating ones too
	Lost   []netip.Addr // its own addresses that were removed within the last minute
	Ports  Ports
	// These are as in fastpath.Host.
	Routes []fastpath.Route
	Rules  []fastpath.RouteRule
	Tables map[int][]fastpath.Route
	// DefaultIfindex is the interface of the default route, for IPv4 or else for IPv6.
	DefaultIfindex int
	// Routers lists the gateways of the default routes through watched links.
	Routers []netip.Addr
}

func addrOf(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

func prefixOf(n *net.IPNet) netip.Prefix {
	ones, _ := n.Mask.Size()
	return netip.PrefixFrom(addrOf(n.IP), ones)
}

// readHost leaves the routes and the ports to setHost.
func (w *Watcher) readHost() (host Host, err error) {
	if err := w.readLinks(&host); err != nil {
		return Host{}, err
	}
	if err := w.readAddresses(&host); err != nil {
		return Host{}, err
	}
	w.findSharedSubnets(&host)
	_, err = w.readPorts()
	return host, err
}

// setHost adds the routes and the ports to host, and reports it if it differs.
func (w *Watcher) setHost(host Host) {
	w.resolveRouting(&host)
	host.Ports = w.ports
	if !reflect.DeepEqual(host, w.host) {
		w.host = host
		w.report.Host = &host
	}
}

// refreshPorts polls, since no event tells of a change to the ports.
func (w *Watcher) refreshPorts() {
	changed, _ := w.readPorts() // after an error, the last reading stands
	if changed {
		w.setHost(w.host)
	}
}
