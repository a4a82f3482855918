package observe

import (
	"strings"
	"testing"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/health"
)

func TestOnlyALargeVIPWaitsForATickToFollowItsProbes(t *testing.T) {
	// At each n comes news, and at each t a tick. A star marks those that have the VIP judged.
	for backends, want := range map[int]string{1: "n*n*n*tn*ttn*", manyBackends: "n*nnt*nt*tn*"} {
		o, _ := newObserver(t)
		v := testVIP(backends)
		o.vips.Put(v)
		o.verdicts.acquire(health.Probe{}, v.Key, health.Verdict{})
		takeStale(o)
		var got string
		for _, event := range "nnntnttn" {
			if event == 'n' {
				o.SetResults(health.Result{}, nil)
			} else {
				o.Tick(time.Time{})
			}
			got += string(event) + strings.Repeat("*", len(takeStale(o)))
		}
		if got != want {
			t.Errorf("with %d backends: got %s, want %s", backends, got, want)
		}
	}
}
