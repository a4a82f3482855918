package bgp

import (
	"net/netip"
	"testing"

	"github.com/osrg/gobgp/v4/pkg/apiutil"
	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

func TestWhichRoutesAreImported(t *testing.T) {
	const ours, theirs = 65001, 65000
	s := new(session)
	s.LocalASN = ours
	s.Import = []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("192.0.0.0/4")}

	for _, c := range []struct {
		name, prefix string
		path         []uint32
		want         bool
	}{
		{"inside the list", "10.244.1.0/24", []uint32{theirs, 7}, true},
		{"outside the list", "10.245.1.0/24", []uint32{theirs}, false},
		{"wider than its entry", "10.244.0.0/15", []uint32{theirs}, false},
		{"nearly a default route", "192.0.0.0/7", []uint32{theirs}, false},
		{"through our own AS", "10.244.1.0/24", []uint32{theirs, ours, 7}, false},
	} {
		path := &apiutil.Path{Attrs: []wire.PathAttributeInterface{
			&wire.PathAttributeNextHop{Value: netip.MustParseAddr("192.0.2.21")},
			wire.NewPathAttributeAsPath([]wire.AsPathParamInterface{
				wire.NewAs4PathParam(wire.BGP_ASPATH_ATTR_TYPE_SEQ, c.path),
			}),
		}}
		nlri, err := wire.NewIPAddrPrefix(netip.MustParsePrefix(c.prefix))
		if err != nil {
			t.Fatal(err)
		}
		route, got := s.allows(nlri, []*apiutil.Path{path})
		if got != c.want {
			t.Errorf("a route %s: imported is %v, want %v", c.name, got, c.want)
		}
		if got && route.length != len(c.path) {
			t.Errorf("a route %s has a path of %d, want %d", c.name, route.length, len(c.path))
		}
	}
}
