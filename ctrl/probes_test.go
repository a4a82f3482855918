package ctrl

import (
	"log/slog"
	"net/netip"
	"runtime"
	"testing"

	"github.com/weir-lb/weir/ctrl/internal/health"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// A probe that starts again reports only what differs from the verdict that it began with, so nothing would correct it.
func TestAResultThatOutlastsItsProbeIsIgnored(t *testing.T) {
	prober := health.NewProber(t.Context(), slog.New(slog.DiscardHandler))
	// This kind passes without sending anything.
	key := testVIP(model.DSR, 0).Key
	probe := health.Probe{DSR: health.DSR{VIP: key}, Check: model.HealthCheck{Proxied: true, Timing: model.DefaultTiming()}}
	c := &Controller{dirty: make(map[model.Key]bool)}
	c.verdicts.start = func(health.Probe, health.Verdict, model.Key) {}
	c.verdicts.acquire(probe, key, health.Verdict{})

	prober.Start(probe, health.Verdict{}, key)
	for len(prober.Results()) == 0 {
		runtime.Gosched()
	}
	prober.Stop(probe)
	c.takeResults(<-prober.Results(), nil)
	if got := c.verdicts.get(probe); got.Known {
		t.Errorf("the stopped probe has set the verdict to %+v", got)
	}

	prober.Start(probe, health.Verdict{}, key)
	c.takeResults(<-prober.Results(), nil)
	if got := c.verdicts.get(probe); got != passing {
		t.Errorf("the running probe has set the verdict to %+v", got)
	}
}

// unstarted returns a Controller whose backends have no paths, so that none of their probes runs.
func unstarted() *Controller {
	c := &Controller{vips: make(map[model.Key]*vip), probes: make(map[netip.Addr][]probe)}
	c.paths.start = func(netip.Addr, nexthop.Path, model.Key) {}
	c.verdicts.start = c.addProbe
	return c
}

func TestASharedProbeBelongsToTheVIPThatIsSmallestNow(t *testing.T) {
	c := unstarted()
	grown, sharer := testVIP(model.FullNAT, 3), testVIP(model.FullNAT, 2)
	sharer.Protocol = model.UDP
	for _, v := range []model.VIP{testVIP(model.FullNAT, 1), grown, sharer} {
		c.watch(v)
		c.vips[v.Key] = &vip{VIP: v}
	}
	if got := c.probes[addr("192.0.2.11")][0].owner; got != sharer.Key {
		t.Errorf("its owner is %s, want %s", got, sharer.Key)
	}
}
