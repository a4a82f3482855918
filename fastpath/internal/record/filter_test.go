package record

import (
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func TestAFilterNeedsAllThatItNames(t *testing.T) {
	end := netip.MustParseAddrPort
	tuple := func(from, to string) (t packet.Tuple) {
		t.Set(packet.NewEndpoint(packet.TCP, end(from)), packet.NewEndpoint(packet.TCP, end(to)))
		return t
	}
	flow := []packet.Tuple{tuple("198.51.100.7:40000", "192.0.2.100:80"), tuple("192.0.2.11:8080", "192.0.2.2:2000")}
	backend := netip.MustParseAddr("192.0.2.11")

	for filter, want := range map[Filter]bool{
		{}:                             true,
		{VIP: end("192.0.2.100:80")}:   true,
		{VIP: end("192.0.2.100:0")}:    true,
		{VIP: end("192.0.2.100:8080")}: false, // another end has that port
		{VIP: end("192.0.2.101:80")}:   false,
		{Host: backend}:                true,
		{Host: backend.Next()}:         false,
		{Host: backend, Port: 80}:      true,
		{Host: backend, Port: 81}:      false,
		{Protocol: packet.TCP}:         true,
		{Protocol: packet.UDP}:         false,
	} {
		if got := Matches(&filter, flow); got != want {
			t.Errorf("%+v: got %v", filter, got)
		}
	}
}
