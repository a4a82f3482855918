package ctrl

import (
	"testing"

	"github.com/weir-lb/weir/ctrl/internal/health"
	"github.com/weir-lb/weir/ctrl/model"
)

func TestOnlyALargeVIPWaitsForATickToFollowItsProbes(t *testing.T) {
	// At each n comes news, and at each t a tick. A star marks those that have the VIP judged.
	for backends, want := range map[int]string{1: "n*n*n*tn*ttn*", manyBackends: "n*nnt*nt*tn*"} {
		key := testVIP(model.FullNAT, 0).Key
		c := &Controller{vips: map[model.Key]*vip{key: {VIP: model.VIP{Backends: make([]model.Backend, backends)}}}}
		c.verdicts.start = func(health.Probe, health.Verdict, model.Key) {}
		c.verdicts.acquire(health.Probe{}, key, health.Verdict{})
		var got string
		for _, event := range "nnntnttn" {
			c.dirty = make(map[model.Key]bool)
			if event == 'n' {
				c.takeResults(health.Result{}, nil)
			} else {
				c.pacing.tick(c.dirty)
			}
			got += string(event) + map[bool]string{true: "*"}[c.dirty[key]]
		}
		if got != want {
			t.Errorf("with %d backends: got %s, want %s", backends, got, want)
		}
	}
}
