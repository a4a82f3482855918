package rates

import (
	"net/netip"
	"testing"
	"time"

	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/fastpath"
)

func TestRatesComeBusiestFirstAndSurviveAReset(t *testing.T) {
	vip := func(addr string, packets, bytes uint64) ctrl.VIPStatus {
		return ctrl.VIPStatus{Address: netip.MustParseAddr(addr),
			Traffic: fastpath.Traffic{PacketsIn: packets, BytesIn: bytes}}
	}
	before := Reading{Time: time.Unix(10, 0),
		VIPs: []ctrl.VIPStatus{vip("192.0.2.1", 900, 900), vip("192.0.2.2", 10, 100)}}
	after := Reading{Time: time.Unix(12, 0), VIPs: []ctrl.VIPStatus{vip("192.0.2.1", 1, 1), vip("192.0.2.2", 30, 300)}}
	got := Between(before, after).VIPs
	if got[0].PacketsIn != 10 || got[0].BitsIn != 800 || got[1].PacketsIn != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestShortKeepsThreeDigits(t *testing.T) {
	for n, want := range map[float64]string{0: "0", 999: "999", 999.9: "1k", 1234: "1.23k", 2.5e9: "2.5G"} {
		if got := Short(n); got != want {
			t.Errorf("%v: got %s, want %s", n, got, want)
		}
	}
}
