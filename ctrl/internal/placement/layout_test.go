package placement

import (
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

var (
	addr = netip.MustParseAddr
	vip  = addr("192.0.2.100")
)

func group(id int, virtual string) model.VRRPGroup {
	return model.VRRPGroup{
		ID: id, Priority: 100, Version: 3, AdvertInterval: time.Second,
		Addrs: []model.VirtualAddr{{Prefix: netip.MustParsePrefix(virtual)}},
	}
}

// place lays groups on a machine with one link and one VIP.
func place(edit func(*model.VIP), groups ...model.VRRPGroup) *Layout {
	link := nexthop.Link{Name: "eth0", Up: true, Addrs: []netip.Prefix{netip.MustParsePrefix("192.0.2.2/24")}}
	link.Ifindex = 2
	v := model.VIP{Key: model.Key{Addr: netip.AddrPortFrom(vip, 80), Protocol: model.TCP}, Mode: model.FullNAT}
	edit(&v)
	vips := catalog.New(slog.New(slog.DiscardHandler))
	vips.Put(v)
	return Place(Input{Groups: groups, Host: nexthop.Host{Links: []nexthop.Link{link}}, VIPs: vips})
}

func TestAVIPsAddressIsASourceOnlyIfNoBackendHasItAndPortsAreLeft(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*model.VIP)
		want bool
	}{
		"fullnat":        {func(*model.VIP) {}, true},
		"dsr":            {func(v *model.VIP) { v.Mode = model.DSR }, false},
		"a Service":      {func(v *model.VIP) { v.Origin = "default/web" }, false},
		"half the ports": {func(v *model.VIP) { v.LastPort = firstSourcePort + maxServedPorts - 1 }, true},
		"one more":       {func(v *model.VIP) { v.LastPort = firstSourcePort + maxServedPorts }, false},
	} {
		if got, floats := place(c.edit, group(7, "192.0.2.100/24")).Floating[vip]; got != c.want || !floats {
			t.Errorf("%s: it may be a source: %t; it floats: %t", name, got, floats)
		}
	}
}

func TestAVIPFollowsTheGroupThatItNamesOrElseTheLowestOnItsLink(t *testing.T) {
	for named, want := range map[int]int{0: 7, 9: 9} {
		l := place(func(v *model.VIP) { v.VRRPGroup = named }, group(9, "192.0.2.9/24"), group(7, "192.0.2.7/24"))
		g := l.GroupOf(vip)
		if g == nil || g.ID != want || !g.HasElection() || (len(g.Guessed) > 0) != (named == 0) {
			t.Errorf("naming %d, it follows %+v, want group %d", named, g, want)
		}
	}
}

func TestOfTwoGroupsWithOneIDOnALinkOnlyTheFirstRuns(t *testing.T) {
	l := place(func(*model.VIP) {}, group(7, "192.0.2.7/24"), group(7, "192.0.2.8/24"))
	if first, second := l.Groups[0], l.Groups[1]; !first.HasElection() || second.HasElection() || second.Obstacle == "" {
		t.Errorf("got %+v and %+v", first, second)
	}
}
