package nexthop

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/weir-lb/weir/fastpath"
)

// gatewaysTo returns the MACs that the host's main table has for a prefix.
func gatewaysTo(host Host, prefix string) (macs [][6]byte) {
	for _, r := range host.Routes {
		if r.Prefix.String() == prefix {
			for _, hop := range r.Gateways {
				macs = append(macs, hop.MAC)
			}
		}
	}
	return macs
}

func TestASilentGatewayGivesWayToTheNextRouteUntilItReturns(t *testing.T) {
	addCard(t, "ip addr add 192.0.2.2/24 dev eth0",
		"ip route add default via 192.0.2.1 metric 10",
		"ip route add default via 192.0.2.254 metric 20")
	spare := answer(t, addr("192.0.2.254"), 254)
	w := startWatching(t, new(card))
	leadsTo := func(mac [6]byte) func() bool {
		return func() bool { return slices.Equal(gatewaysTo(w.seen, "0.0.0.0/0"), [][6]byte{mac}) }
	}
	w.await("the second route is used", leadsTo(spare))
	w.await("the first route is used", leadsTo(answer(t, gateway, 1)))
	if w.seen.DefaultIfindex != cardIndex || fmt.Sprint(w.seen.Routers) != "[192.0.2.1 192.0.2.254]" {
		t.Errorf("the default routes lead through %d to %v", w.seen.DefaultIfindex, w.seen.Routers)
	}
}

func TestAMultipathRouteHasTheGatewaysThatHaveAnswered(t *testing.T) {
	addCard(t, "ip addr add 192.0.2.2/24 dev eth0",
		"ip route add 10.0.0.0/8 nexthop via 192.0.2.1 nexthop via 192.0.2.3 nexthop via 192.0.2.4")
	want := [][6]byte{answer(t, gateway, 1), answer(t, addr("192.0.2.4"), 4)}
	w, _ := steppedWatcher(t)
	if got := gatewaysTo(w.host, "10.0.0.0/8"); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyRulesThatCanDecideAreReported(t *testing.T) {
	addCard(t, "ip addr add 192.0.2.2/24 dev eth0",
		"ip route add default via 192.0.2.1 table 7",
		"ip rule add pref 100 fwmark 1 table 7",
		"ip rule add pref 100 from 192.0.2.2 table 8")
	t.Cleanup(func() { sh(t, "while ip rule del pref 100; do :; done") })
	w, reread := steppedWatcher(t, distant)
	if w.host.Rules != nil || w.dests[distant].path.NoRoute == "" {
		t.Fatalf("a rule for marked packets and one to an empty table give %+v", w.host.Rules)
	}

	sh(t, "ip rule add pref 100 to 198.51.100.0/24 table 7")
	reread()
	want := fastpath.RouteRule{From: allIPv4, To: netip.MustParsePrefix("198.51.100.0/24"), Table: 7}
	if len(w.host.Rules) != 3 || w.host.Rules[0] != want || len(w.host.Tables[7]) != 1 {
		t.Errorf("got %+v and %+v", w.host.Rules, w.host.Tables)
	}
	if got := w.dests[distant].path; got.Gateway != gateway {
		t.Errorf("got %+v", got)
	}
}
