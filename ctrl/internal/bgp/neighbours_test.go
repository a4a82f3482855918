package bgp

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/ctrl/model"
)

func TestNextHopsAndTheRouterIDAreOurOwnAddresses(t *testing.T) {
	s := &State{Links: []Link{
		{[]netip.Prefix{prefix("10.7.0.2/24")}, false},
		{[]netip.Prefix{prefix("fe80::1/64"), prefix("2001:db8:1::2/64"), prefix("192.0.2.2/24")}, true},
		{[]netip.Prefix{prefix("10.0.0.2/24"), prefix("10.0.1.2/24"), prefix("fe80::2/64")}, true},
	}}
	for peer, want := range map[string]string{
		"2001:db8:1::1": "[192.0.2.2 2001:db8:1::2]",
		"10.0.1.1":      "[10.0.1.2 invalid IP]",
		"198.51.100.1":  "[192.0.2.2 2001:db8:1::2]",
	} {
		if got := fmt.Sprint(s.nextHops(model.Peer{Session: model.Session{Addr: addr(peer)}})); got != want {
			t.Errorf("to %s: got %s, want %s", peer, got, want)
		}
	}

	ids := make(map[netip.Addr]bool)
	for _, only := range []string{"2001:db8:1::2/64", "2001:db8:1::3/64"} {
		id, err := (&State{Links: []Link{{[]netip.Prefix{prefix(only)}, true}}}).routerID()
		ids[id] = err == nil && id.Is4()
	}
	if _, err := new(State).routerID(); err == nil || len(ids) != 2 || ids[netip.Addr{}] {
		t.Errorf("got %v and %v", ids, err)
	}
}
