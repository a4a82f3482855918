package targets

import (
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/spec"
)

func TestNamesNeverChange(t *testing.T) {
	key := spec.Key{Addr: netip.MustParseAddrPort("192.0.2.100:80"), Protocol: packet.TCP}
	same(t, "name", NameOf(key, netip.MustParseAddrPort("[2001:db8::11]:8080")), 919323240638794989)
}

func same[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
