package ctrl

import (
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/ctrl/internal/health"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

func TestAChangeWaitsForItsBackendsAndSharesTheirProbes(t *testing.T) {
	var probes []health.Probe
	c := &Controller{host: host, ports: sharedPorts{usable: []uint16{2000}}, dirty: make(map[model.Key]bool)}
	c.paths.start, c.paths.stop = func(netip.Addr, nexthop.Path, model.Key) {}, func(netip.Addr) {}
	c.verdicts.start = func(p health.Probe, _ health.Verdict, _ model.Key) { probes = append(probes, p) }
	c.verdicts.stop = func(health.Probe) { probes = probes[1:] }
	first, second := testVIP(model.FullNAT, 2), testVIP(model.FullNAT, 2)
	second.Addr = netip.MustParseAddrPort("192.0.2.101:80")

	c.stage(&change{Change: model.Change{VIPs: []model.VIP{first, second}}})
	if len(probes) != 2 {
		t.Fatalf("%d probes for two backends", len(probes))
	}
	for _, news := range []func(){
		func() { c.paths.set(addr("192.0.2.11"), direct, c.dirty) },
		func() { c.verdicts.set(probes[0], passing, c.dirty) },
		func() { c.paths.set(addr("192.0.2.12"), direct, c.dirty) },
		func() { c.verdicts.set(probes[1], failing, c.dirty) },
	} {
		if c.settled() {
			t.Fatal("settled while a backend is pending")
		}
		news()
	}
	if !c.settled() {
		t.Fatal("not settled")
	}

	if c.unwatch(first); len(probes) != 2 {
		t.Error("a probe stopped while a VIP still needs it")
	}
	if c.unwatch(second); len(probes) != 0 {
		t.Error("a probe outlived its VIPs")
	}
}
