package vrrp

import (
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"go4.org/netipx"
	"pgregory.net/rapid"
)

func TestAdvertsSurviveTheWireAndDamagedOnesDoNoHarm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := ipHeader{high, allRouters4, linkHops}
		priority := rapid.Byte().Draw(t, "priority")
		a := advert{version: 3, id: 7, priority: priority, interval: 2 * time.Second, addrs: []netip.Addr{low, high}}
		switch rapid.IntRange(0, 3).Draw(t, "dialect") {
		case 0:
			a.version, a.authType, a.password = 2, 1, [8]byte{'a', 'b'}
		case 1:
			a.plainChecksum = true
		case 2:
			e.from, a.addrs = netip.MustParseAddr("fe80::1"), []netip.Addr{netip.MustParseAddr("2001:db8::1")}
		}
		b := a.marshal(e)
		if got, err := parse(b, e); err != nil || !reflect.DeepEqual(got, a) {
			t.Fatalf("%x is %+v: %v", b, got, err)
		}

		b[rapid.IntRange(0, len(b)-1).Draw(t, "at")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		got, err := parse(b[:rapid.IntRange(0, len(b)).Draw(t, "length")], e)
		if err == nil && e.from.Is4() {
			t.Fatalf("%x passes", b)
		}
		g := groupOf(e.from)
		if g.receive(got, err, e.from, began) != nothing || g.status.Ignored != 1 {
			t.Fatalf("%x counts", b)
		}
	})
}

func FuzzAdvert(f *testing.F) {
	v4 := ipHeader{high, allRouters4, linkHops}
	v6 := ipHeader{netip.MustParseAddr("fe80::1"), allRouters6, linkHops}
	for version := 2; version <= 3; version++ {
		a := advert{version: version, id: 7, priority: 9, interval: time.Second, addrs: []netip.Addr{low}}
		f.Add(a.marshal(v4), false)
		a = advert{version: version, id: 7, interval: time.Second, addrs: []netip.Addr{v6.from}}
		f.Add(a.marshal(v6), true)
	}
	f.Fuzz(func(t *testing.T, b []byte, ipv6 bool) {
		e := map[bool]ipHeader{false: v4, true: v6}[ipv6]
		a, err := parse(b, e)
		g := groupOf(e.from)
		g.receive(a, err, e.from, began)
		if err != nil {
			return
		}
		again, err := parse(a.marshal(e), e)
		if err != nil || !slices.Equal(again.addrs, a.addrs) ||
			again.interval != a.interval || again.priority != a.priority {
			t.Fatalf("%+v became %+v: %v", a, again, err)
		}
	})
}

// groupOf returns a group that knows no address.
func groupOf(source netip.Addr) *group {
	spec := Spec{
		Params:   Params{Version: 3, Priority: 100, Interval: time.Second},
		Families: []Family{{Source: source}},
		Known:    new(netipx.IPSet),
	}
	return &group{spec: spec, log: slog.New(slog.DiscardHandler), warnings: make(map[string]time.Time)}
}
