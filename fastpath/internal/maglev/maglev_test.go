package maglev

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func backends(weights ...int) (list []Backend) {
	for i, w := range weights {
		list = append(list, Backend{netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), 80), w})
	}
	return list
}

func tuple(src, dst string) *packet.Tuple {
	t := new(packet.Tuple)
	end := func(addr string) packet.Endpoint {
		return packet.NewEndpoint(packet.TCP, netip.MustParseAddrPort(addr))
	}
	t.Set(end(src), end(dst))
	return t
}

var weights = rapid.SliceOfN(rapid.OneOf(rapid.IntRange(1, 1000), rapid.SampledFrom([]int{1, 1000})), 1, 40)

// obvious is the paper's algorithm with whole preference lists. After round r,
// a backend has earned one slot and r times its share of another.
func obvious(list []Backend, size int) []uint16 {
	heaviest := slices.MaxFunc(list, func(a, b Backend) int { return a.Weight - b.Weight }).Weight
	preferences := make([][]int, len(list))
	for i, b := range list {
		e := packet.NewEndpoint(0, b.Addr)
		h := mix(mix(mix(e.Meta)^e.Head) ^ e.Tail)
		for j := range uint64(size) {
			preferences[i] = append(preferences[i], int((h%uint64(size)+j*(mix(h)%uint64(size-1)+1))%uint64(size)))
		}
	}
	owners, held := make(map[int]int), make([]int, len(list))
	for round := 0; len(owners) < size; round++ {
		for i, b := range list {
			for held[i] < 1+round*b.Weight/heaviest && len(owners) < size {
				if _, taken := owners[preferences[i][0]]; !taken {
					owners[preferences[i][0]] = i
					held[i]++
				}
				preferences[i] = preferences[i][1:]
			}
		}
	}
	slots := make([]uint16, size)
	for slot, owner := range owners {
		slots[slot] = uint16(owner)
	}
	return slots
}

func TestMatchesTheObviousModelInAnyInputOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := backends(weights.Draw(t, "weights")...)
		if !slices.Equal(New(rapid.Permutation(list).Draw(t, "order"), 251).slots, obvious(list, 251)) {
			t.Fatal("the tables differ")
		}
	})
}

func TestSharesFollowWeightsAndNobodyIsLeftOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := backends(weights.Draw(t, "weights")...)
		size, total := Size(len(list)), 0
		held := make([]int, len(list))
		for _, owner := range New(list, size).slots {
			held[owner]++
		}
		for _, b := range list {
			total += b.Weight
		}
		for i, b := range list {
			// Rounding up gives each at most one slot too many, which the others pay for by weight.
			share := float64(b.Weight) / float64(total)
			if held[i] == 0 || math.Abs(float64(held[i])-share*float64(size)) > 2+share*float64(len(list)) {
				t.Fatalf("weight %d of %d holds %d of %d slots", b.Weight, total, held[i], size)
			}
		}
	})
}

func TestLosingABackendMovesFewOtherFlows(t *testing.T) {
	for _, n := range []int{2, 3, 10, 16, 17, 160, 500} {
		list := backends(slices.Repeat([]int{1}, n)...)
		before, gone := New(list, Size(n)), n/2
		rest := slices.Delete(slices.Clone(list), gone, gone+1)
		moved := 0
		for slot, owner := range New(rest, Size(n)).slots {
			if was := before.slots[slot]; int(was) != gone && list[was] != rest[owner] {
				moved++
			}
		}
		if share := float64(moved) / float64(Size(n)); share > 0.03 {
			t.Errorf("%d backends: %.1f%% of the others' slots moved", n, 100*share)
		}
	}
}

func TestNeighbouringFlowsSpreadEvenly(t *testing.T) {
	table := New(backends(1, 1, 1, 1), Size(4))
	for _, client := range [][2]string{{"198.18.0.1:%d", "192.0.2.1:80"}, {"[2001:db8::%x]:1", "[2001:db8:1::1]:80"}} {
		var picks [4]int
		for i := range 20000 {
			picks[table.Pick(tuple(fmt.Sprintf(client[0], i), client[1]))]++
		}
		if slices.Min(picks[:]) < 4750 || slices.Max(picks[:]) > 5250 {
			t.Errorf("%s: %v", client[0], picks)
		}
	}
}

// If this fails, appliances of two versions would disagree. Change the code back, not the test.
func TestGolden(t *testing.T) {
	list := append(backends(1, 4, 1000, 333), Backend{netip.MustParseAddrPort("[2001:db8::1]:443"), 500})
	digest := sha256.New()
	for _, n := range []int{16, 17, 160, 161} {
		table := New(list, Size(n))
		_ = binary.Write(digest, binary.BigEndian, table.slots)
		for i := range 1000 {
			v4 := table.Pick(tuple(fmt.Sprint("198.18.0.1:", i), "192.0.2.1:80"))
			v6 := table.Pick(tuple(fmt.Sprint("[2001:db8::7]:", i), "[2001:db8:1::1]:80"))
			_, _ = fmt.Fprint(digest, v4, v6)
		}
	}
	if got := fmt.Sprintf("%x", digest.Sum(nil)[:12]); got != "810ffe0b0ecb35ebb9b6c385" {
		t.Fatalf("digest %s", got)
	}
}

func TestEqualSetsShareATable(t *testing.T) {
	var cache Cache
	list := backends(1, 2, 3)
	first := cache.Get(list, 251)
	slices.Reverse(list)
	if cache.Get(list, 251) != first {
		t.Error("the same set in another order got another table")
	}
	if cache.Get(backends(1, 2, 4), 251) == first || cache.Get(list, 257) == first {
		t.Error("another set or size got the same table")
	}
}
