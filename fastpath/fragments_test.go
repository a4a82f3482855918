package fastpath

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/engine"
	"github.com/weir-lb/weir/fastpath/internal/fragment"
)

// A piece is a fragment, as its receiver reads it.
type piece struct {
	datagram string // MAC, addresses and id
	offset   int
	data     []byte
}

func readPiece(b []byte) piece {
	ip := ipPacket(b)
	if ip[0]>>4 == 6 {
		return piece{string(b[:6]) + string(ip[8:40]) + string(ip[44:48]), int(binary.BigEndian.Uint16(ip[42:]) &^ 7), ip[48:]}
	}
	return piece{string(b[:6]) + string(ip[12:20]) + string(ip[4:6]), int(binary.BigEndian.Uint16(ip[6:]) << 3), ip[ip[0]&0xf*4:]}
}

func expectDatagram(t rapid.TB, frames [][]byte, want frame) {
	t.Helper()
	var (
		pieces []piece
		got    []byte
	)
	for _, b := range frames {
		if b != nil {
			pieces = append(pieces, readPiece(b))
		}
		if b != nil && !headerValid(b[14:]) {
			t.Fatalf("wrong header checksum: %x", b)
		}
	}
	slices.SortFunc(pieces, func(a, b piece) int { return a.offset - b.offset })
	for _, p := range pieces {
		if p.datagram != pieces[0].datagram || p.offset != len(got) {
			t.Fatalf("the fragment at %d does not follow the others", p.offset)
		}
		got = append(got, p.data...)
	}
	whole := readPiece(want.pieces(1<<15, 0)[0])
	if addrs := 6 + 2*len(want.src.Addr().AsSlice()); !bytes.Equal(got, whole.data) || pieces[0].datagram[:addrs] != whole.datagram[:addrs] {
		t.Fatalf("got %x\nwant %x", got, whole.data)
	}
}

func longDatagram(f frame, size int) frame {
	f.payload = strings.Repeat("weir", size)[:size]
	return f
}

func TestFragmentsArriveInAnyOrderOnAnyWorker(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := newRig(t, rigOptions{workers: 3})
		r.setHost(func(h *Host) { h.Ports = []uint16{onlyPort} })
		r.serve(fam.services(FullNAT, fam.backend(0))...)
		rapid.Check(t, func(t *rapid.T) {
			request := longDatagram(fam.request(0, "udp"), rapid.IntRange(100, 9000).Draw(t, "size"))
			reply := longDatagram(fam.translated(request).answer("udp"), len(request.payload))
			for _, c := range [][2]frame{{request, fam.translated(request)}, {reply, longDatagram(request.answer("udp"), len(request.payload))}} {
				var out [][]byte
				shuffled := rapid.Permutation(c[0].pieces(min(rapid.SampledFrom([]int{64, 1400}).Draw(t, "piece"), len(request.payload)&^7), 1)).Draw(t, "order")
				for batch := range slices.Chunk(shuffled, rapid.IntRange(1, engine.BatchSize).Draw(t, "batch")) {
					out = append(out, r.batch(rapid.IntRange(0, 2).Draw(t, "worker"), batch...)...)
				}
				expectDatagram(t, out, c[1])
			}
		})
	})
}

func TestTwoClientsFragmentsAreNotMergedByOneSource(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r, seen := newRig(t, rigOptions{flows: 4096}), make(map[string]bool)
		r.serve(fam.services(FullNAT, fam.backend(0))...)
		for n := range 2000 {
			seen[readPiece(r.batch(0, longDatagram(fam.request(n, "udp"), 100).pieces(64, 1)[0])[0]).datagram] = true
		}
		same(t, "datagrams", len(seen), 2000)
	})
}

func TestWhatIsHeldIsBoundedInTimeAndSize(t *testing.T) {
	r := onePortRig(t, ipv4, FullNAT, true)
	pieces := func(n int) [][]byte { return longDatagram(ipv4.request(n, "udp"), 1400).pieces(1400, 1) }

	r.batch(0, pieces(0)[1])
	r.wait(fragment.Lifetime + 1)
	same(t, "fragments lost", r.fragments.Lost(), 1)
	same(t, "fragments that follow a late first one", len(r.batch(0, pieces(0)[0])), 1)

	for range 300 {
		r.batch(0, pieces(1)[1])
	}
	same(t, "copies refused", r.engines[0].Count.Drops[counters.DropFragment], 300-256)

	flood := longDatagram(ipv4.request(0, "udp"), 2800).pieces(1400, 1)[1]
	for n := range 50_000 {
		binary.BigEndian.PutUint32(flood[26:], 10<<24+uint32(n))
		r.batch(0, flood)
	}
	if lost := r.fragments.Lost(); lost < 40_000 {
		t.Errorf("only %d of a flood were given up", lost)
	}
	r.now += time.Minute // so that the one port is free again
	r.batch(0, pieces(2)[1])
	expectDatagram(t, r.batch(0, pieces(2)[0]), ipv4.translated(longDatagram(ipv4.request(2, "udp"), 1400)))
}

func TestAnIPv4PacketWithoutDFIsFragmented(t *testing.T) {
	in := longDatagram(ipv4.request(0, "udp"), 4000).with(func(f *frame) { f.fragmentable, f.options = true, true })
	out := onePortRig(t, ipv4, FullNAT, true).batch(0, in.bytes())
	same(t, "fragments", len(out[1:]), 3)
	expectDatagram(t, out, ipv4.translated(in))

	out = onePortRig(t, ipv4, GRE, true).batch(0, in.bytes())[1:]
	for i, b := range out {
		out[i] = slices.Concat(b[:14], b[38:])
		if len(b) > 1514 {
			t.Errorf("a tunnel's frame has %d bytes", len(b))
		}
	}
	expectDatagram(t, out, in.with(func(f *frame) { f.dstMAC = ipv4.backend(0).Hop.MAC }))
}

func TestACopyOfTheFirstFragmentLosesNoOther(t *testing.T) {
	r, pieces := onePortRig(t, ipv4, DSR, true), longDatagram(ipv4.request(0, "udp"), 140).pieces(64, 1)
	r.batch(0, pieces[0], pieces[0], pieces[2])
	same(t, "the middle one is sent", r.batch(0, pieces[1])[0] != nil, true)
}
