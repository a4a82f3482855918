package nexthop

import (
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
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
	w.requestRoutes(func(c *candidates) {
		c.given = routes
		c.begun = true
	})
}

// SetLearned does the same for routes that BGP peers have sent. For each prefix the first
// that can be used counts, and none may lead to one of those peers.
func (w *Watcher) SetLearned(routes []model.Route, peers []netip.Addr) {
	w.requestRoutes(func(c *candidates) {
		c.learned = routes
		c.peers = peers
	})
}

// candidates holds the routes that could be installed.
type candidates struct {
	changed        bool
	begun          bool // until SetRoutes, the routes that a killed process left go on serving
	given, learned []model.Route
	peers          []netip.Addr
}

func (w *Watcher) requestRoutes(change func(*candidates)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.requestedRoutes)
	w.requestedRoutes.changed = true
	w.wakeUp()
}

// An ownRoute is one that Weir installs.
type ownRoute struct {
	model.Route
	ifindex int
}

// install brings our routes among all those of the main table up to date, and
// reports whether any changed. That includes those that a killed process left.
func (w *Watcher) install(host Host, all []netlink.Route) (changed bool) {
	var ours []netlink.Route
	others := make(map[netip.Prefix]bool)
	connected := make(map[netip.Prefix]bool)
	for _, r := range all {
		if r.Protocol == ownProtocol && slices.Contains(w.ifindexes, r.LinkIndex) {
			ours = append(ours, r)
			continue
		}
		others[prefixOf(r.Dst)] = true
		if r.Type == unix.RTN_UNICAST && r.Gw == nil && r.Via == nil && r.MultiPath == nil {
			connected[prefixOf(r.Dst)] = true
		}
	}
	missing := w.candidates.choose(host, others, connected)

	note := func(prefix netip.Prefix, err error) {
		if err != nil {
			w.log.Warn("cannot update a route", "prefix", prefix, "error", err)
			return
		}
		changed = true
	}
	for _, r := range ours {
		have := ownRoute{model.Route{Prefix: prefixOf(r.Dst), Via: addrOf(r.Gw)}, r.LinkIndex}
		if missing[have] {
			delete(missing, have)
		} else {
			note(have.Prefix, w.kernel.RouteDel(&r))
		}
	}
	for r := range missing {
		note(r.Prefix, w.kernel.RouteAdd(&netlink.Route{
			Dst:       netipx.PrefixIPNet(r.Prefix),
			Gw:        r.Via.AsSlice(),
			LinkIndex: r.ifindex,
			Protocol:  ownProtocol,
			Priority:  ownMetric,
		}))
	}
	return changed
}

// choose returns the candidates that take no traffic from the routes of others. For one prefix, a learned route
// wins over a given one.
func (c candidates) choose(host Host, others, connected map[netip.Prefix]bool) map[ownRoute]bool {
	// A route to a peer that is not on a link could cut the session that brought it.
	distantPeers := slices.DeleteFunc(slices.Clone(c.peers), func(peer netip.Addr) bool {
		return covered(netip.PrefixFrom(peer, peer.BitLen()), connected)
	})
	chosen := make(map[ownRoute]bool)
	learned := make(map[netip.Prefix]bool)
	for _, r := range c.learned {
		if learned[r.Prefix] || covered(r.Prefix, connected) || slices.ContainsFunc(distantPeers, r.Prefix.Contains) {
			continue
		}
		if ifindex := linkTo(host, r.Via); ifindex != 0 {
			chosen[ownRoute{r, ifindex}] = true
			learned[r.Prefix] = true
		}
	}
	for _, r := range c.given {
		if learned[r.Prefix] || covered(r.Prefix, others) {
			continue
		}
		if ifindex := linkTo(host, r.Via); ifindex != 0 {
			chosen[ownRoute{r, ifindex}] = true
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
	w.candidates = candidates{}
	tables, err := w.listRoutes()
	if err != nil {
		w.log.Warn("cannot remove Weir's routes", "error", err)
	}
	w.install(w.host, tables[unix.RT_TABLE_MAIN])
}
