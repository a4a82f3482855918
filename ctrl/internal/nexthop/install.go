package nexthop

import (
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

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
	w.offer(func(o *offers) { o.given, o.begun = routes, true })
}

// SetLearned does the same for routes that peers have sent. For each prefix the first
// that can be used counts, and none may lead to one of those peers.
func (w *Watcher) SetLearned(routes []model.Route, peers []netip.Addr) {
	w.offer(func(o *offers) { o.learned, o.peers = routes, peers })
}

// offers holds the routes that could be installed.
type offers struct {
	fresh          bool
	begun          bool // until then, the routes that a killed process left go on serving
	given, learned []model.Route
	peers          []netip.Addr
}

func (w *Watcher) offer(change func(*offers)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.requestedOffers)
	w.requestedOffers.fresh = true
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
	others, connected := make(map[netip.Prefix]bool), make(map[netip.Prefix]bool)
	for _, r := range all {
		if r.Protocol == ownProtocol && slices.Contains(w.ifindexes, r.LinkIndex) {
			ours = append(ours, r)
		} else if others[prefixOf(r.Dst)] = true; r.Type == unix.RTN_UNICAST && r.Gw == nil && r.Via == nil && r.MultiPath == nil {
			connected[prefixOf(r.Dst)] = true
		}
	}
	missing := w.choose(host, others, connected)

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

// choose returns the offers that take nothing from the routes of others. For one prefix, a peer knows better than a Node.
func (w *Watcher) choose(host Host, others, connected map[netip.Prefix]bool) map[installation]bool {
	chosen, learned := make(map[installation]bool), make(map[netip.Prefix]bool)
	distant := slices.DeleteFunc(slices.Clone(w.offers.peers), func(peer netip.Addr) bool { return covered(netip.PrefixFrom(peer, peer.BitLen()), connected) })
	for _, r := range w.offers.learned {
		if ifindex := linkTo(host, r.Via); ifindex != 0 && !learned[r.Prefix] && !covered(r.Prefix, connected) && !slices.ContainsFunc(distant, r.Prefix.Contains) {
			chosen[installation{r, ifindex}], learned[r.Prefix] = true, true
		}
	}
	for _, r := range w.offers.given {
		if ifindex := linkTo(host, r.Via); ifindex != 0 && !covered(r.Prefix, others) && !learned[r.Prefix] {
			chosen[installation{r, ifindex}] = true
		}
	}
	return chosen
}

// linkTo returns the live link on which addr is a neighbour, or zero.
func linkTo(host Host, addr netip.Addr) int {
	for _, link := range host.Links {
		if link.Up && link.reaches(addr) && !slices.Contains(host.Addrs, addr) {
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
	w.offers = offers{}
	tables, err := w.listRoutes()
	if err != nil {
		w.log.Warn("cannot remove Weir's routes", "error", err)
	}
	w.install(w.host, tables[unix.RT_TABLE_MAIN])
}
