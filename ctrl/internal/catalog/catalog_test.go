package catalog

import (
	"log/slog"
	"net/netip"
	"slices"
	"testing"

	"github.com/weir-lb/weir/ctrl/internal/decide"
	"github.com/weir-lb/weir/ctrl/model"
)

func vip(port uint16, backends int) model.VIP {
	v := model.VIP{Key: model.Key{Addr: netip.AddrPortFrom(netip.MustParseAddr("192.0.2.100"), port)}}
	for i := range uint16(backends) {
		v.Backends = append(v.Backends, model.Backend{Addr: netip.AddrPortFrom(netip.MustParseAddr("192.0.2.11"), 1+i)})
	}
	return v
}

func record(c *Catalog, v model.VIP, state decide.State) {
	c.Record(c.Get(v.Key), slices.Repeat([]decide.Judgement{{State: state}}, len(v.Backends)))
}

func TestTheTotalsFollowEditsAndRemovals(t *testing.T) {
	c := New(slog.New(slog.DiscardHandler))
	expect := func(backends, healthy, unhealthy, stale int) {
		t.Helper()
		total := c.Total()
		got := [...]int{
			c.Backends(), total.Count(decide.Healthy), total.Count(decide.Unhealthy), len(slices.Collect(c.Stale())),
		}
		if want := [...]int{backends, healthy, unhealthy, stale}; got != want {
			t.Errorf("backends, healthy, unhealthy and stale are %v, want %v", got, want)
		}
	}
	first, second, grown := vip(80, 1), vip(443, 2), vip(80, 4)
	c.Put(first)
	c.Put(second)
	record(c, first, decide.Healthy)
	record(c, second, decide.Unhealthy)
	expect(3, 1, 2, 0)
	c.Put(grown)
	expect(6, 1, 2, 1)
	record(c, grown, decide.Healthy)
	expect(6, 4, 2, 0)

	c.InvalidateAll()
	c.Remove(second.Key)
	c.Invalidate(second.Key)
	expect(4, 4, 0, 1)
	c.Remove(grown.Key)
	expect(0, 0, 0, 0)
	if c.Has(first.Addr.Addr()) {
		t.Error("the address outlasts its VIPs")
	}
}
