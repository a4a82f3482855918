package decide

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/ctrl/internal/names"
	"github.com/weir-lb/weir/ctrl/model"
)

func TestOnlyAnEditHoldsOpenFlowsToANamesKnownAddresses(t *testing.T) {
	rule := model.Rule{Allow: true, Names: []string{"a"}}
	resolve := func(string) names.Answer {
		return names.Answer{Tried: true, Addrs: []netip.Addr{addr("192.0.2.1")}, Former: []netip.Addr{addr("192.0.2.2")}}
	}
	for edited, want := range map[bool]string{
		false: "[192.0.2.1/32] [] true",
		true:  "[192.0.2.1/32] [192.0.2.2/32 192.0.2.1/32] false",
	} {
		fresh, open := withNames(rule, edited, resolve)
		if got := fmt.Sprint(fresh.Sources, open.Sources, open.Sources == nil); got != want {
			t.Errorf("edited %v: got %s, want %s", edited, got, want)
		}
	}
}
