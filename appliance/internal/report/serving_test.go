package report

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
)

func TestAReportStaysSmallWhenEveryServiceFails(t *testing.T) {
	var a ctrl.Availability
	addr := netip.MustParseAddr("10.0.0.0")
	for i := range 10_000 {
		a.Announced = append(a.Announced, addr)
		key := model.Key{Addr: netip.AddrPortFrom(addr, 80), Protocol: model.TCP}
		a.Outages = append(a.Outages, ctrl.Outage{Key: key, Origin: fmt.Sprint("shop/web-", i), Shared: i == 9999})
		addr = addr.Next()
	}
	s := serving(a)
	text, _ := json.Marshal(s)
	got := fmt.Sprint(s.Announced, s.Failures[0].Service, s.Failures[len(s.Failures)-1].Addresses)
	if got != "[10.0.0.0-10.0.39.15]shop/web-9999[10.0.0.199-10.0.39.14]" || len(text) > 32<<10 {
		t.Errorf("got %s, in %d bytes", got, len(text))
	}
}
