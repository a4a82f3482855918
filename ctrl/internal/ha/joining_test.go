package ha

import (
	"testing"

	"github.com/weir-lb/weir/ctrl/model"
)

func (a *appliance) expectJoined(want bool) {
	a.Helper()
	a.advance()
	if a.Joined() != want || a.Serving() != want {
		a.Fatalf("Joined is %t and Serving %t, want %t", a.Joined(), a.Serving(), want)
	}
}

func TestAnApplianceJoinsForGoodOnceItHasFlowsForItsVIPs(t *testing.T) {
	a := newAppliance(t)
	a.HasVIPs = false
	a.expectJoined(true)
	a.HasVIPs = true
	a.Synced = false
	a.expectJoined(false)
	a.Synced = true
	a.expectJoined(true)
	a.Synced = false
	a.PortsAwaited = true
	a.expectJoined(true)
	if a.Loading(a.Facts) {
		t.Error("a later reservation of ports holds up flow sync")
	}
}

func TestAPeerThatNeverSyncsIsNotWaitedForForEver(t *testing.T) {
	a := newAppliance(t)
	a.Synced = false
	a.wait(longestStart)
	a.expectJoined(false)
	a.wait(1)
	a.expectJoined(true)
}

func TestTheLastProcesssAddressesStayUntilAllIsKnown(t *testing.T) {
	for name, lack := range map[string]func(*Facts){
		"the rest of the model": func(f *Facts) { f.Stage = model.Partial },
		"its source":            func(f *Facts) { f.Stage = model.Stale },
		"its peers' flows":      func(f *Facts) { f.Synced = false },
		"source ports":          func(f *Facts) { f.PortsAwaited = true },
	} {
		a := newAppliance(t)
		lacking := a.Facts
		lack(&lacking)
		if a.Advance(a.now, lacking).Settle {
			t.Errorf("it settles without %s", name)
		}
		if !a.Advance(a.now, a.Facts).Settle {
			t.Errorf("it does not settle with %s", name)
		}
	}
}
