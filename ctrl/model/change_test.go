package model

import (
	"net/netip"
	"reflect"
	"testing"
)

func TestDiffHoldsOnlyWhatChanged(t *testing.T) {
	vip := func(port uint16, weight int) VIP {
		return VIP{Key: Key{netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), port), TCP}, RateLimit: &RateLimit{1, 1}, Backends: []Backend{{Weight: weight}}}
	}
	old := Config{VIPs: []VIP{vip(1, 1), vip(2, 1), vip(3, 1)}}
	next := Config{VIPs: []VIP{vip(4, 1), vip(2, 5), vip(1, 1)}}

	want := Change{VIPs: []VIP{vip(4, 1), vip(2, 5)}, Removed: []Key{vip(3, 1).Key}}
	if got := Diff(old, next); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
	old.Node.RateLimit.Burst = 1
	if Diff(old, next).Node == nil {
		t.Error("the node's change was missed")
	}
}
