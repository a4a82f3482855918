package nexthop

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/weir-lb/weir/ctrl/model"
)

func routeVia(prefix, via string) model.Route {
	return model.Route{Prefix: netip.MustParsePrefix(prefix), Via: addr(via)}
}

func TestNoInstalledRouteTakesTrafficFromAnother(t *testing.T) {
	subnet := netip.MustParsePrefix("192.0.2.0/24")
	host := Host{Addrs: []netip.Addr{own}, Links: []Link{{Up: true, Addrs: []netip.Prefix{netip.PrefixFrom(own, 24)}}}}
	host.Links[0].Ifindex = cardIndex
	connected := map[netip.Prefix]bool{subnet: true}
	others := map[netip.Prefix]bool{subnet: true, allIPv4: true, netip.MustParsePrefix("10.9.0.0/16"): true}

	pods, elsewhere := routeVia("10.1.0.0/24", "192.0.2.11"), routeVia("10.1.0.0/24", "192.0.2.12")
	shadowed, offLink := routeVia("10.9.1.0/24", "192.0.2.11"), routeVia("10.1.0.0/24", "203.0.113.1")
	list := func(routes ...model.Route) []model.Route { return routes }
	for name, c := range map[string]struct {
		candidates
		want []model.Route
	}{
		"given":                       {candidates{given: list(pods)}, list(pods)},
		"given, within another route": {candidates{given: list(shadowed)}, nil},
		"given, through no neighbour": {candidates{given: list(offLink, routeVia("10.2.0.0/24", "192.0.2.2"))}, nil},
		"learned and given":           {candidates{given: list(pods), learned: list(elsewhere)}, list(elsewhere)},
		"the first usable of several": {candidates{learned: list(offLink, pods, elsewhere)}, list(pods)},
		"learned, within another":     {candidates{learned: list(shadowed)}, list(shadowed)},
		"learned, within a link":      {candidates{learned: list(routeVia("192.0.2.128/25", "192.0.2.11"))}, nil},
		"learned, to a distant peer":  {candidates{learned: list(pods), peers: []netip.Addr{addr("10.1.0.1")}}, nil},
	} {
		var got []model.Route
		for r := range c.choose(host, others, connected) {
			got = append(got, r.Route)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestRoutesAreInstalledReplacedAndRemoved(t *testing.T) {
	addCard(t, "ip addr add 192.0.2.2/24 dev eth0",
		"ip route add 10.1.0.0/24 via 192.0.2.9 proto 119") // as a killed process leaves it
	inherited := addr("10.1.0.1")
	w := startWatching(t, new(card))
	w.Start(inherited)
	w.Start(distant)
	w.awaitPath(inherited, "it has the old route", func(p Path) bool { return p.Gateway == addr("192.0.2.9") })

	for _, via := range []string{"192.0.2.11", "192.0.2.12"} {
		w.SetRoutes([]model.Route{routeVia("198.51.100.0/24", via)})
		w.awaitPath(distant, "it goes via "+via, func(p Path) bool { return p.Gateway == addr(via) })
	}
	w.awaitPath(inherited, "it has no route", func(p Path) bool { return p.NoRoute != "" })

	w.stop()
	w.Wait()
	sh(t, "ip route show proto 119 | (! grep .)")
}
