package bgp

import (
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
				prefixes = append(prefixes, a.Prefix)
				suppressed = suppressed || a.SuppressSpecifics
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
				s.Aggregates = append(s.Aggregates, model.Aggregate{
					Prefix:            prefix(text),
					SuppressSpecifics: rapid.Bool().Draw(t, "suppress"),
					Peers:             limits.Draw(t, "peers"),
				})
			}
		}
		for _, peer := range peers {
			var got []netip.Prefix
			for p, a := range s.adverts(peers) {
				if a.to == nil || slices.Contains(a.to, peer) {
					got = append(got, p)
				}
			}
			slices.SortFunc(got, netip.Prefix.Compare)
			if !slices.Equal(got, hears(s, peer)) {
				t.Fatalf("%s hears %v, want %v", peer, got, hears(s, peer))
			}
		}
	})
}
