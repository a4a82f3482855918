package flow

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func specOf(t *Table, n int) *Spec {
	spec := &Spec{
		Tuples: [2]packet.Tuple{tupleOf(Client, n), tupleOf(Backend, n)},
		Target: Ref(n),
		Owner:  3,
		Back:   BackVia(5),
		Status: NewStatus(FullNAT, Streaming, Backend, 9),
	}
	spec.Hashes = [2]Hash{t.Hash(&spec.Tuples[Client]), t.Hash(&spec.Tuples[Backend])}
	return spec
}

func TestAHalfWrittenFlowIsNeverUsed(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		m := newMemory(outer, 64)
		w, whole := newIn(outer, m).NewWriter(ignore), make(map[int]bool)
		for n, fate := range rapid.SliceOfN(rapid.IntRange(0, 4), 1, 50).Draw(t, "fates") {
			var f Flow
			w.Insert(specOf(w.Table, n), 0, &f)
			// These are the points at which Insert and Remove can be cut short.
			switch s := &w.slots[f.entry.slot()]; fate {
			case 0:
				whole[n] = true
			case 1, 2:
				s.control.Store(uint64(f.control.with(0)))
				if fate == 2 {
					w.entries[w.extensions[f.entry.slot()].entry[Backend]].Store(0)
				}
			default:
				s.control.Store(uint64(f.control.ended()))
				if fate == 4 {
					w.entries[w.extensions[f.entry.slot()].entry[Client]].Store(0)
				}
			}
		}

		table, err := Adopt(m)
		if err != nil || table.Len() != len(whole) {
			t.Fatalf("%v; want %d flows", err, len(whole))
		}
		for n := range 50 {
			if lookup(table, Client, n, 0).Found != whole[n] || lookup(table, Backend, n, 0).Found != whole[n] {
				t.Fatalf("flow %d: want found to be %v", n, whole[n])
			}
		}
		for n, w := 0, table.NewWriter(ignore); n < 50; n++ {
			if inserted := w.Insert(specOf(table, n), 0, new(Flow)) == Inserted; inserted == whole[n] {
				t.Fatalf("flow %d: inserted is %v", n, inserted)
			}
		}
	})
}

// If this fails, pinned tables would be misread: give the layout a new Version, and have OpenLegacy read this one.
func TestVersion2KeepsItsBytes(t *testing.T) {
	m := newMemory(t, 64)
	table, _ := view(m, [5]uint64{1 << 40, 2, 3, 4, 5 << 33})
	table.header.headerStart = headerStart{version: Version, slots: 64, key: table.key, links: 7}
	table.SetCookieKey([2]uint64{8, 9})
	table.NoteCookie(10)
	w := table.NewWriter(ignore)
	for n, state := range append(slices.Clone(statesOfVersion1), Dormant, Connecting) {
		spec := specOf(table, n)
		spec.Status = NewStatus(allActions[n%4], state, Backend, 9) | []Status{0, shifted, young}[n%3]
		spec.Numbers = Numbers{11, 12}
		spec.Shift = Shift{13, 14, [2]packet.Rescale{15, 16}}
		w.insertCopy(&Copy{*spec, TickOf(1 << 40)}, 0)
		ref := table.NewTarget(uint32(n))
		table.SetTarget(ref, Neighbour(1, 2), []Health{Down, Up, Draining}[n%3])
		table.SetName(ref, 11)
	}
	stored := bytes.Join([][]byte{m.Header, m.Index, m.Slots, m.Extensions, m.Targets, m.Names}, nil)
	if got := fmt.Sprintf("%.8x", sha256.Sum256(stored)); got != "90390d9244a4d70d" {
		t.Fatal(got)
	}
}

var (
	allActions       = []Action{Direct, Encapsulate, FullNAT, DNAT}
	statesOfVersion1 = []State{ // the third had a state of its own
		Established, Streaming, Established, FinSent, HalfClosed, Closing, Answered, Opening,
		Accepted, Unanswered, Unconfirmed, Leaving, Reset, Closed, TimedOut, Closed,
	}
)

// The sample is a table that the release of version 1 wrote, with a flow in each state.
func TestVersion1IsInheritedWhole(t *testing.T) {
	sample, err := os.Open("testdata/version1.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer sample.Close()
	unzipped, _ := gzip.NewReader(sample)
	stored, _ := io.ReadAll(unzipped)
	if got := fmt.Sprintf("%.8x", sha256.Sum256(stored)); got != "3fe956c522a5fcfd" {
		t.Fatal(got)
	}
	m := newMemory(t, 64)
	m.Header, m.Extensions = m.Header[:64], nil
	for _, array := range [][]byte{m.Header, m.Index, m.Slots, m.Targets, m.Names} {
		stored = stored[copy(array, stored):]
	}

	old, err := OpenLegacy(m)
	table := newTable(t, 64)
	if err != nil || Fits(m, 64) || old.Flows != 16 || table.Inherit(old, 0) != 0 || table.header.links != 7 {
		t.Fatalf("%v: %+v", err, old)
	}
	for n, state := range statesOfVersion1 {
		var (
			f   Flow
			got Copy
		)
		want := Copy{*specOf(table, n), TickOf(1 << 40)}
		want.Status = NewStatus(allActions[n%4], state, Backend, 9)
		if !table.Find(&want.Tuples[Client], want.Hashes[Client], &f) || !table.Copy(&f, &got) || got.Numbers.Known() {
			t.Fatalf("flow %d is lost, or has numbers", n)
		}
		if got.Hashes, got.Numbers = want.Hashes, want.Numbers; got != want {
			t.Errorf("flow %d:\ngot  %+v\nwant %+v", n, got, want)
		}
		ref := Ref(1<<32 | n)
		if adjacency, health := table.Target(ref); adjacency != Neighbour(1, 2) || health != Health(1+n%3) || table.Name(ref) != 11 {
			t.Errorf("target %d: %x, %d", n, adjacency, health)
		}
	}
}

func TestATableOfAnotherSizeKeepsItsShiftsAndItsCookieKey(t *testing.T) {
	m := newMemory(t, 64)
	small := newIn(t, m)
	small.NoteCookie(5)
	spec := specOf(small, 1)
	spec.Status, spec.Shift, spec.Numbers = spec.Status.WithShift(), Shift{Delta: 3}, Numbers{4, 5}
	small.NewWriter(ignore).Insert(spec, 0, new(Flow))

	old, err := OpenLegacy(m)
	large := newTable(t, 128)
	if err != nil || Fits(m, 128) || large.Inherit(old, 0) != 0 {
		t.Fatal(err)
	}
	f := &lookup(large, Client, 1, 0).Flow
	shift, _ := large.Shift(f)
	if shift != spec.Shift || large.Numbers(f) != spec.Numbers || large.CookieKey() != small.CookieKey() || !large.MadeCookie(5, 0) {
		t.Fatal(shift, large.Numbers(f))
	}
}

func TestATableThatCannotBeTrustedIsRefused(t *testing.T) {
	for want, damage := range map[string]func(*Table){
		"its layout has version 3, and this Weir knows none after 2": func(t *Table) { t.header.version++ },
		"its arrays do not have the sizes of layout 2":               func(t *Table) { t.header.slots++ },
		"slot 0 is damaged": func(t *Table) { t.slots[0].target = 1 << 30 },
	} {
		m := newMemory(t, 64)
		table := newIn(t, m)
		table.NewWriter(ignore).Insert(specOf(table, 1), 0, new(Flow))
		damage(table)
		if _, err := OpenLegacy(m); fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
