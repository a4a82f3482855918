package ctrl

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/ctrl/model"
)

func TestSharersOfAnAddressKeepEachOthersLimits(t *testing.T) {
	limited := func(peers ...string) *vip {
		v := &vip{VIP: model.VIP{Route: model.RouteOptions{Always: true}}}
		for _, peer := range peers {
			v.Route.Peers = append(v.Route.Peers, netip.MustParseAddr(peer))
		}
		return v
	}
	for want, vips := range map[string][]*vip{
		"[]":    {limited(), limited()},
		"[::1]": {limited(), limited("::1")},
		"[::2]": {limited("::1", "::2"), limited(), limited("::2", "::3")},
		"[]its VIPs are limited to different peers; name the same ones": {limited("::1"), limited("::2"), limited("::2")},
	} {
		if r := rule(vips, nil); fmt.Sprint(r.route.Peers, r.withdrawn) != want {
			t.Errorf("got %+v, want %s", r, want)
		}
	}
}
