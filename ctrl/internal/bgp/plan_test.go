package bgp

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-lb/weir/ctrl/model"
)

var addr, prefix = netip.MustParseAddr, netip.MustParsePrefix

// hears says, slowly and for one peer, what it should be told.
func hears(s *State, peer netip.Addr) (prefixes []netip.Prefix) {
	for vip, route := range s.Routes {
		suppressed := false
		for _, a := range s.Aggregates {
			if a.Prefix.Contains(vip) && includes(a.Peers, peer) && includes(route.Peers, peer) {
				prefixes, suppressed = append(prefixes, a.Prefix), suppressed || a.SuppressSpecifics
			}
		}
		if includes(route.Peers, peer) && !suppressed {
			prefixes = append(prefixes, netip.PrefixFrom(vip, 32))
		}
	}
	slices.SortFunc(prefixes, netip.Prefix.Compare)
	return slices.Compact(prefixes)
}

func TestEachPeerHearsWhatItShould(t *testing.T) {
	peers := []netip.Addr{addr("192.0.2.1"), addr("192.0.2.2"), addr("192.0.2.3")}
	limits := rapid.SliceOfN(rapid.SampledFrom(append(peers, addr("192.0.2.99"))), 0, 2)
	rapid.Check(t, func(t *rapid.T) {
		s := &State{Routes: make(map[netip.Addr]Route)}
		for _, text := range []string{"10.0.0.1", "10.0.0.2", "10.0.1.1", "10.1.0.1"} {
			if rapid.Bool().Draw(t, text) {
				s.Routes[addr(text)] = Route{Peers: limits.Draw(t, "peers")}
			}
		}
		for _, text := range []string{"10.0.0.0/24", "10.0.0.0/16"} {
			if rapid.Bool().Draw(t, text) {
				s.Aggregates = append(s.Aggregates, model.Aggregate{Prefix: prefix(text), SuppressSpecifics: rapid.Bool().Draw(t, "suppress"), Peers: limits.Draw(t, "peers")})
			}
		}
		for _, peer := range peers {
			var got []netip.Prefix
			for p, a := range s.adverts(peers) {
				if a.to == nil || slices.Contains(a.to, peer) {
					got = append(got, p)
				}
			}
			if slices.SortFunc(got, netip.Prefix.Compare); !slices.Equal(got, hears(s, peer)) {
				t.Fatalf("%s hears %v, want %v", peer, got, hears(s, peer))
			}
		}
	})
}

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
