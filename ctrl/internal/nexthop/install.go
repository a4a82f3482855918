package nexthop

import (
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/weir-lb/weir/ctrl/model"
)

const (
	// ownProtocol marks the routes that Weir installs. No routing daemon has this number.
	ownProtocol = 119
	// They yield to any other route to the same prefix, at any usual metric.
	ownMetric = 1 << 20
)

// SetRoutes has these routes installed in the kernel, in place of the last ones,
// for as long as the Watcher runs. It keeps the slice, and does not block.
func (w *Watcher) SetRoutes(routes []model.Route) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requestedRoutes = &routes
	w.wakeUp()
}

type installation struct {
	model.Route
	ifindex int
}

// install brings our routes among all those of the main table up to date, and
// reports whether any changed. That includes those that a killed process left.
func (w *Watcher) install(host Host, all []netlink.Route) (changed bool) {
	var ours []netlink.Route
	others := make(map[netip.Prefix]bool)
	for _, r := range all {
		if r.Protocol == ownProtocol && slices.Contains(w.ifindexes, r.LinkIndex) {
			ours = append(ours, r)
		} else {
			others[prefixOf(r.Dst)] = true
		}
	}
	missing := make(map[installation]bool)
	for _, r := range w.offered {
		if ifindex := linkTo(host, r.Via); ifindex != 0 && !covered(r.Prefix, others) {
			missing[installation{r, ifindex}] = true
		}
	}

	note := func(prefix netip.Prefix, err error) {
		if changed = changed || err == nil; err != nil {
			w.log.Warn("cannot update a route", "prefix", prefix, "error", err)
		}
	}
	for _, r := range ours {
		if have := (installation{model.Route{Prefix: prefixOf(r.Dst), Via: addrOf(r.Gw)}, r.LinkIndex}); missing[have] {
			delete(missing, have)
		} else {
			note(have.Prefix, w.kernel.RouteDel(&r))
		}
	}
	for r := range missing {
		dst := &net.IPNet{IP: r.Prefix.Addr().AsSlice(), Mask: net.CIDRMask(r.Prefix.Bits(), r.Prefix.Addr().BitLen())}
		note(r.Prefix, w.kernel.RouteAdd(&netlink.Route{Dst: dst, Gw: r.Via.AsSlice(), LinkIndex: r.ifindex, Protocol: ownProtocol, Priority: ownMetric}))
	}
	return changed
}

// linkTo returns the live link on which addr is a neighbour, or zero.
func linkTo(host Host, addr netip.Addr) int {
	for _, link := range host.Links {
		if link.Up && link.Has(addr) && !slices.Contains(host.Addrs, addr) {
			return link.Ifindex
		}
	}
	return 0
}

// covered reports whether a route other than the default one leads to all of p.
// Ours would then take traffic from a network plug-in, or from the operator's choice.
func covered(p netip.Prefix, routes map[netip.Prefix]bool) bool {
	for bits := p.Bits(); bits > 0; bits-- {
		if routes[netip.PrefixFrom(p.Addr(), bits).Masked()] {
			return true
		}
	}
	return false
}

func (w *Watcher) uninstall() {
	w.offered = nil
	all, err := w.listRoutes()
	if err != nil {
		w.log.Warn("cannot remove Weir's routes", "error", err)
	}
	w.install(w.host, all)
}
