package merge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir-lb/weir/ctrl/model"
)

type rig struct {
	*Merger
	t      *testing.T
	served map[uint16]string
	refuse error
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, served: make(map[uint16]string)}
	r.Merger = New(func(_ context.Context, c model.Change) error {
		if r.refuse != nil {
			return r.refuse
		}
		for _, key := range c.Removed {
			delete(r.served, key.Addr.Port())
		}
		for _, v := range c.VIPs {
			r.served[v.Addr.Port()] = fmt.Sprint(v.Origin, len(v.Backends))
		}
		return nil
	}, slog.New(slog.DiscardHandler))
	return r
}

func vip(port uint16, origin string, backends int) model.VIP {
	v := model.VIP{Key: model.Key{Addr: netip.AddrPortFrom(netip.IPv6Loopback(), port)}, Origin: origin}
	for i := range backends {
		v.Backends = append(v.Backends,
			model.Backend{Addr: netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}),
				1)})
	}
	return v
}

func (r *rig) expect(err error, served, problem string) {
	r.t.Helper()
	problems := fmt.Sprint(r.Problems())
	if !errors.Is(err, r.refuse) || fmt.Sprint(r.served) != served || !strings.Contains(problems, problem) {
		r.t.Fatalf("got %v, %v and %s; want %s and %s", err, r.served, problems, served, problem)
	}
}

func TestTheFileWinsAKeyForAsLongAsItHasIt(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.expect(r.ApplyCluster(ctx, model.Change{VIPs: []model.VIP{vip(1, "a", 1), vip(2, "b", 1)}}), "map[1:a1 2:b1]",
		"[]")
	r.expect(r.ApplyFile(ctx, model.Config{VIPs: []model.VIP{vip(1, "file", 1)}}), "map[1:file1 2:b1]",
		"the appliance's file")
	r.expect(r.ApplyCluster(ctx, model.Change{VIPs: []model.VIP{vip(1, "a", 2)}}), "map[1:file1 2:b1]",
		"the appliance's file")
	r.refuse = errors.New("no")
	r.expect(r.ApplyFile(ctx, model.Config{}), "map[1:file1 2:b1]", "the appliance's file")
	r.refuse = nil
	r.expect(r.ApplyFile(ctx, model.Config{}), "map[1:a2 2:b1]", "[]")
}

func TestPastTheLimitTheLargestNamespaceMakesRoom(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	const half = model.MaxBackends / 2
	r.expect(r.ApplyCluster(ctx, model.Change{VIPs: []model.VIP{vip(1, "large/a", half), vip(2, "large/b", half-4),
		vip(3, "shop/c", 4)}}), "map[1:large/a100000 2:large/b99996 3:shop/c4]", "[]")
	r.expect(r.ApplyCluster(ctx, model.Change{VIPs: []model.VIP{vip(3, "shop/c", 5)}}), "map[2:large/b99996 3:shop/c5]",
		"{large/a ")
	r.expect(r.ApplyCluster(ctx, model.Change{Removed: []model.Key{vip(3, "", 0).Key}}),
		"map[1:large/a100000 2:large/b99996]", "[]")
	r.expect(r.ApplyFile(ctx, model.Config{VIPs: []model.VIP{vip(4, "file", 9)}}), "map[2:large/b99996 4:file9]",
		"{large/a ")
}

func TestTheFileWinsEveryPortOfItsRanges(t *testing.T) {
	r, ctx, wide := newRig(t), t.Context(), vip(1, "file", 1)
	wide.LastPort = 5
	r.expect(r.ApplyCluster(ctx, model.Change{VIPs: []model.VIP{vip(5, "a", 1), vip(6, "b", 1)}}), "map[5:a1 6:b1]",
		"[]")
	r.expect(r.ApplyFile(ctx, model.Config{VIPs: []model.VIP{wide}}), "map[1:file1 6:b1]", "the appliance's file")
	r.expect(r.ApplyFile(ctx, model.Config{}), "map[5:a1 6:b1]", "[]")
}

func TestTheFileWinsAllOfItsElasticAddresses(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	own := model.ElasticIP{Addr: netip.IPv6Loopback(), Floating: netip.MustParseAddr("fd00::5")}
	other := model.ElasticIP{Addr: netip.MustParseAddr("2001:db8::1"), Floating: own.Floating, Origin: "other"}
	r.expect(r.ApplyCluster(ctx, model.Change{VIPs: []model.VIP{vip(5, "a", 1)}}), "map[5:a1]", "[]")
	r.expect(r.ApplyFile(ctx, model.Config{VIPs: own.VIPs()}), "map[0:1]", "{a ")
	r.expect(r.ApplyCluster(ctx, model.Change{VIPs: other.VIPs()}), "map[0:1]", "{other ")
}
