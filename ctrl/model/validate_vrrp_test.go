package model

import (
	"net/netip"
	"testing"
	"time"
)

func TestAGroupMayNotHaveASubnetsOwnAddress(t *testing.T) {
	for prefix, refused := range map[string]bool{
		"192.0.2.1/24":     false,
		"192.0.2.0/24":     true,
		"192.0.2.255/24":   true,
		"192.0.2.3/30":     true,
		"192.0.2.0/31":     false,
		"192.0.2.255/32":   false,
		"192.0.2.1/0":      true,
		"2001:db8::/64":    true,
		"2001:db8::ff/120": false,
	} {
		g := VRRPGroup{ID: 1, Version: 3, AdvertInterval: time.Second}
		g.Addrs = []VirtualAddr{{Prefix: netip.MustParsePrefix(prefix)}}
		if problems := g.Validate(); len(problems) > 0 != refused {
			t.Errorf("%s: got %v", prefix, problems)
		}
	}
}
