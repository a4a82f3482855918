package vrrp

import (
	"log/slog"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"go4.org/netipx"
	"pgregory.net/rapid"
)

func TestAdvertsSurviveTheWireAndDamagedOnesDoNoHarm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := envelope{high, allRouters4, linkHops}
		a := advert{version: 3, id: 7, priority: rapid.Byte().Draw(t, "priority"), interval: 2 * time.Second, addrs: []netip.Addr{low, high}}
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
		g := &group{spec: Spec{Families: []Family{{Source: e.from}}, Known: new(netipx.IPSet)}, log: slog.New(slog.DiscardHandler), warnings: make(map[string]time.Time)}
		if g.hear(got, err, e.from, began) != nothing || g.status.Ignored != 1 {
			t.Fatalf("%x counts", b)
		}
	})
}

func FuzzAdvert(f *testing.F) {
	v4, v6 := envelope{high, allRouters4, linkHops}, envelope{netip.MustParseAddr("fe80::1"), netip.MustParseAddr("ff02::12"), linkHops}
	for version := 2; version <= 3; version++ {
		f.Add((&advert{version: version, id: 7, priority: 9, interval: time.Second, addrs: []netip.Addr{low}}).marshal(v4), false)
		f.Add((&advert{version: version, id: 7, interval: time.Second, addrs: []netip.Addr{v6.from}}).marshal(v6), true)
	}
	f.Fuzz(func(t *testing.T, b []byte, ipv6 bool) {
		e := map[bool]envelope{false: v4, true: v6}[ipv6]
		a, err := parse(b, e)
		g := &group{spec: Spec{Params: Params{Version: 3, Priority: 100, Interval: time.Second}, Families: []Family{{Source: e.from}}, Known: new(netipx.IPSet)}, log: slog.New(slog.DiscardHandler), warnings: make(map[string]time.Time)}
		if g.hear(a, err, e.from, began); err != nil {
			return
		}
		if again, err := parse(a.marshal(e), e); err != nil || !reflect.DeepEqual(again.addrs, a.addrs) || again.interval != a.interval || again.priority != a.priority {
			t.Fatalf("%+v became %+v: %v", a, again, err)
		}
	})
}
