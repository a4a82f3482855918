package desired

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/internal/store"
)

// An address that moves is seen on both Services for a moment, in either order.
func TestAPortThatTwoServicesShowIsTheOlderOnes(t *testing.T) {
	s := newServices()
	step := func(origin string, created int64, want string) {
		t.Helper()
		next := &store.Service{Origin: origin, Created: time.Unix(created, 0)}
		next.VIPs = []model.VIP{{Origin: origin}}
		if created == 0 {
			next = nil
		}
		s.replace(origin, next)
		change, _ := s.takeChange()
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
