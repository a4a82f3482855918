package k8s

import (
	"fmt"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/internal/translate"
)

// An address that moves is seen on both Services for a moment, in either order.
func TestAPortThatTwoServicesShowIsTheOlderOnes(t *testing.T) {
	s := newState(Settings{}, slog.New(slog.DiscardHandler))
	step := func(name string, created int64, want string) {
		t.Helper()
		next := &service{name, time.Unix(created, 0), translate.Result{VIPs: []model.VIP{{Origin: name}}}}
		if created == 0 {
			next = nil
		}
		s.set(name, next)
		change := s.change()
		got := fmt.Sprint(len(change.Removed), " removed")
		for _, v := range change.VIPs {
			got += ", now " + v.Origin
		}
		if got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	step("young", 2, "0 removed, now young")
	step("old", 1, "0 removed, now old")
	step("young", 3, "0 removed")
	step("old", 0, "0 removed, now young")
	step("young", 0, "1 removed")
}

func TestNarrowerSettingsHoldForASavedModel(t *testing.T) {
	dir, _ := stored(t, "version1.json")
	saved, err := load(dir)
	if err != nil {
		t.Fatal(err)
	}
	s := newState(Settings{BackendCIDRs: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16")}}, slog.New(slog.DiscardHandler))
	if change := s.restore(saved); len(change.VIPs[0].Backends) > 0 || len(*change.Routes) > 0 || len(change.VIPs[0].Route.Communities) != 1 {
		t.Fatalf("got %+v and %v", change.VIPs, *change.Routes)
	}
}
