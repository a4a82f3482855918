package nexthop

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath"
)

// A route is one of the main table, with its gateways on watched links.
type route struct {
	prefix   netip.Prefix
	gateways []neighbourKey
	near     int // as in fastpath.Route
}

// gatewayOf also knows an IPv4 route through an IPv6 neighbour (RFC 8950).
func gatewayOf(gateway net.IP, via netlink.Destination) netip.Addr {
	if via, ok := via.(*netlink.Via); ok {
		gateway = via.Addr
	}
	return addrOf(gateway)
}

func (w *Watcher) listRoutes() ([]netlink.Route, error) {
	all, err := w.kernel.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_MAIN}, netlink.RT_FILTER_TABLE)
	if err != nil {
		return nil, fmt.Errorf("list routes: %w", err)
	}
	return slices.DeleteFunc(all, func(r netlink.Route) bool {
		return r.Dst == nil || r.Family != unix.AF_INET && r.Family != unix.AF_INET6
	}), nil
}

func (w *Watcher) readRoutes(host Host) error {
	all, err := w.listRoutes()
	if err == nil && w.offers.begun && w.install(host, all) {
		all, err = w.listRoutes()
	}
	if err != nil {
		return err
	}
	slices.SortStableFunc(all, func(a, b netlink.Route) int {
		return cmp.Or(prefixOf(a.Dst).Compare(prefixOf(b.Dst)), cmp.Compare(a.Priority, b.Priority))
	})
	all = slices.DeleteFunc(all, func(r netlink.Route) bool { return len(r.MultiPath) == 0 && r.Flags&unix.RTNH_F_DEAD != 0 })

	for _, n := range w.neighbours {
		n.gateway = false
	}
	w.routes, w.exit = nil, 0
	for _, found := range all {
		r := route{prefix: prefixOf(found.Dst)}
		for _, next := range append(found.MultiPath, &netlink.NexthopInfo{LinkIndex: found.LinkIndex, Gw: found.Gw, Via: found.Via}) {
			if next.Flags&unix.RTNH_F_DEAD != 0 {
				continue
			}
			key := neighbourKey{next.LinkIndex, gatewayOf(next.Gw, next.Via)}
			if r.prefix.Bits() == 0 && found.Type == unix.RTN_UNICAST {
				w.exit = cmp.Or(w.exit, key.ifindex)
			}
			if key.addr.IsValid() && slices.Contains(w.ifindexes, key.ifindex) {
				r.gateways = append(r.gateways, key)
				w.need(key).gateway = true
			}
		}
		// Weir installs routes only to pods and backends, which have routes to each other too.
		if r.prefix.Bits() > 0 && found.Type == unix.RTN_UNICAST && (len(r.gateways) == 0 || found.Protocol == ownProtocol) {
			r.near = found.LinkIndex
		}
		w.routes = append(w.routes, r)
	}
	return nil
}

// resolvedRoutes gives the best to each prefix, and leaves out the gateways that have not answered.
// A route whose gateways are all silent gives way to a later one that has a gateway, as the kernel's IPv6 routes do.
func (w *Watcher) resolvedRoutes() []fastpath.Route {
	var (
		routes []fastpath.Route
		silent bool // the last of them
	)
	for _, r := range w.routes {
		resolved := fastpath.Route{Prefix: r.prefix, Near: r.near}
		for _, key := range r.gateways {
			if mac := w.neighbours[key].mac; mac != [6]byte{} {
				resolved.Gateways = append(resolved.Gateways, fastpath.Hop{Ifindex: key.ifindex, MAC: mac})
			}
		}
		if last := len(routes) - 1; last < 0 || routes[last].Prefix != r.prefix {
			routes = append(routes, resolved)
			silent = len(r.gateways) > 0 && !slices.ContainsFunc(r.gateways, func(key neighbourKey) bool { return !w.neighbours[key].silent })
		} else if silent && len(resolved.Gateways) > 0 {
			routes[last], silent = resolved, false
		}
	}
	return routes
}
