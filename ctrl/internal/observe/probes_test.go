package observe

import (
	"log/slog"
	"net/netip"
	"runtime"
	"testing"

	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/internal/health"
	"github.com/weir-lb/weir/ctrl/internal/names"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

var addr = netip.MustParseAddr

// watched is a Paths that never reports, so no probe runs unless a test gives it a path.
type watched map[netip.Addr]bool

func (w watched) Start(a netip.Addr) { w[a] = true }
func (w watched) Stop(a netip.Addr)  { delete(w, a) }

func newObserver(t *testing.T) (*Observer, watched) {
	log := slog.New(slog.DiscardHandler)
	paths := make(watched)
	return New(catalog.New(log), paths, health.NewProber(t.Context(), log), names.NewResolver(t.Context()), log), paths
}

func testVIP(backends int) model.VIP {
	v := model.VIP{Key: model.Key{Addr: netip.MustParseAddrPort("192.0.2.100:80"), Protocol: model.TCP}}
	v.Mode = model.FullNAT
	v.HealthCheck.Type = model.ProbeTCP
	next := addr("198.18.0.1")
	for range backends {
		v.Backends = append(v.Backends, model.Backend{Addr: netip.AddrPortFrom(next, 80), Weight: 1})
		next = next.Next()
	}
	return v
}

// silentVIP has a kind of health check that passes without sending anything.
func silentVIP() model.VIP {
	v := testVIP(1)
	v.Mode = model.DSR
	v.HealthCheck = model.HealthCheck{Proxied: true, Timing: model.DefaultTiming()}
	return v
}

// takeStale returns the stale VIPs, which then no longer are.
func takeStale(o *Observer) (keys []model.Key) {
	for v := range o.vips.Stale() {
		keys = append(keys, v.Key)
		o.vips.Record(v, nil)
	}
	return keys
}

// A probe that starts again reports only what differs from the verdict that it began with, so nothing would correct it.
func TestAResultThatOutlastsItsProbeIsIgnored(t *testing.T) {
	o, _ := newObserver(t)
	v := silentVIP()
	probe := health.Probe{DSR: health.DSR{VIP: v.Key}, Check: v.HealthCheck}
	o.verdicts.acquire(probe, v.Key, health.Verdict{})

	o.prober.Start(probe, health.Verdict{}, v.Key)
	for len(o.prober.Results()) == 0 {
		runtime.Gosched()
	}
	o.prober.Stop(probe)
	o.SetResults(<-o.prober.Results(), nil)
	if got := o.verdicts.get(probe); got.Known {
		t.Errorf("the stopped probe has set the verdict to %+v", got)
	}

	o.prober.Start(probe, health.Verdict{}, v.Key)
	o.SetResults(<-o.prober.Results(), nil)
	if got := o.verdicts.get(probe); got != (health.Verdict{Known: true, Healthy: true}) {
		t.Errorf("the running probe has set the verdict to %+v", got)
	}
}

func TestASharedProbeBelongsToTheVIPThatIsSmallestNow(t *testing.T) {
	o, _ := newObserver(t)
	grown, sharer := testVIP(3), testVIP(2)
	sharer.Protocol = model.UDP
	for _, v := range []model.VIP{testVIP(1), grown, sharer} {
		o.Watch(v)
		o.vips.Put(v)
	}
	if got := o.probes[addr("198.18.0.1")][0].owner; got != sharer.Key {
		t.Errorf("its owner is %s, want %s", got, sharer.Key)
	}
}

func TestVIPsShareProbesAndPathsForAsLongAsOneNeedsThem(t *testing.T) {
	o, paths := newObserver(t)
	first, second := testVIP(2), testVIP(2)
	second.Addr = netip.MustParseAddrPort("192.0.2.101:80")
	expect := func(when string, want int) {
		t.Helper()
		if len(o.verdicts.byKey) != want || len(o.probes) != want || len(paths) != want {
			t.Errorf("%s: %d probes and %d paths, want %d", when, len(o.verdicts.byKey), len(paths), want)
		}
	}
	o.Watch(first)
	o.Watch(second)
	expect("with two VIPs", 2)
	o.Unwatch(first)
	expect("with one", 2)
	o.Unwatch(second)
	expect("with none", 0)
}

func TestAProbeRunsOnlyWhilePacketsCouldBeForwardedToItsAddress(t *testing.T) {
	o, _ := newObserver(t)
	v := silentVIP()
	backend := v.Backends[0].Addr.Addr()
	expect := func(when string, want bool) {
		t.Helper()
		if got := o.probes[backend][0].running; got != want {
			t.Errorf("%s: running is %t", when, got)
		}
	}
	o.Watch(v)
	expect("without a path", false)
	o.SetPath(backend, nexthop.Path{Ifindex: 2})
	expect("with a path", true)
	o.SetGroupSNAT([]netip.Addr{backend})
	expect("as a group's source address", false)
	o.SetGroupSNAT(nil)
	expect("as that no more", true)
	o.SetNode(model.Node{SNAT: []netip.Addr{backend}})
	expect("as the node's source address", false)
}
