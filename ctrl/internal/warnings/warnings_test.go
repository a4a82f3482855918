package warnings

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/internal/placement"
	"github.com/weir-lb/weir/ctrl/model"
)

func TestASourceOffTheLinkAndAnEphemeralPortOfTheMachineAreWarnedOf(t *testing.T) {
	self := netip.MustParseAddr("192.0.2.2")
	var s Setup
	s.Layout = new(placement.Layout)
	s.Host = nexthop.Host{
		Links: []nexthop.Link{{Addrs: []netip.Prefix{netip.PrefixFrom(self, 24)}}},
		Addrs: []netip.Addr{self},
		Ports: nexthop.Ports{Ephemeral: []uint16{40000}},
	}
	s.Node.SNAT = []netip.Addr{self, netip.MustParseAddr("192.0.2.8"), netip.MustParseAddr("203.0.113.8")}
	s.VIPs = catalog.New(slog.New(slog.DiscardHandler))
	for _, vip := range []string{"192.0.2.2:443", "192.0.2.2:40000", "192.0.2.100:40000"} {
		s.VIPs.Put(model.VIP{Key: model.Key{Addr: netip.MustParseAddrPort(vip), Protocol: model.UDP}})
	}
	got := Of(s)
	if len(got) != 2 || !strings.Contains(got[0], "203.0.113.8") || !strings.Contains(got[1], "192.0.2.2:40000/udp") {
		t.Errorf("%q", got)
	}
}
