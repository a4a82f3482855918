package table

import (
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-lb/weir/fastpath/internal/cidr"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/spec"
)

func TestRoutesMatchALinearSearch(t *testing.T) {
	addrs := rapid.Custom(func(t *rapid.T) netip.Addr {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		b := make([]byte, size)
		for i, fill := 0, byte(0); i < size; i++ { // long runs, so that prefixes nest and touch
			if i%7 == 0 || i == size-1 {
				fill = rapid.SampledFrom([]byte{0, 1, 0x80, 0xff}).Draw(t, "byte")
			}
			b[i] = fill
		}
		addr, _ := netip.AddrFromSlice(b)
		return addr
	})
	prefixes := rapid.Custom(func(t *rapid.T) netip.Prefix {
		addr := addrs.Draw(t, "addr")
		return netip.PrefixFrom(addr, rapid.IntRange(0, addr.BitLen()).Draw(t, "bits")).Masked()
	})
	rapid.Check(t, func(t *rapid.T) {
		var list []spec.Route
		for i, p := range rapid.SliceOfNDistinct(prefixes, 0, 40, rapid.ID).Draw(t, "prefixes") {
			list = append(list, spec.Route{Prefix: p, Gateways: []spec.Hop{{Ifindex: i + 1}}})
		}
		table := newRoutes(list, func(h spec.Hop) (flow.Ref, bool) { return flow.Ref(h.Ifindex), true })
		for _, addr := range rapid.SliceOfN(addrs, 50, 50).Draw(t, "clients") {
			var got, want flow.Ref
			longest := -1
			for i, r := range list {
				if r.Prefix.Contains(addr) && r.Prefix.Bits() > longest {
					want, longest = flow.Ref(i+1), r.Prefix.Bits()
				}
			}
			if found := table.Find(packet.NewEndpoint(0, netip.AddrPortFrom(addr, 0))).Gateways; len(found) > 0 {
				got = found[0]
			}
			if got != want {
				t.Fatalf("%s: route %d, want %d", addr, got, want)
			}
		}
	})
}

func TestRangesAgreeWithAPlainSearch(t *testing.T) {
	addr := rapid.Custom(func(t *rapid.T) netip.Addr {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		a, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 0x80, 0xff}), size, size).Draw(t, "bytes"))
		return a
	})
	prefixes := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) netip.Prefix {
		a := addr.Draw(t, "addr")
		return netip.PrefixFrom(a, rapid.IntRange(0, a.BitLen()).Draw(t, "bits"))
	}), 1, 8)
	rapid.Check(t, func(t *rapid.T) {
		list := prefixes.Draw(t, "prefixes")
		for _, a := range rapid.SliceOfN(addr, 20, 20).Draw(t, "clients") {
			want := slices.ContainsFunc(list, func(p netip.Prefix) bool { return p.Contains(a) })
			if got := (&Service{sourceRanges: new(cidr.NewSet(list))}).Admits(packet.NewEndpoint(0, netip.AddrPortFrom(a, 1))); got != want {
				t.Fatalf("%s: got %v", a, got)
			}
		}
	})
}
