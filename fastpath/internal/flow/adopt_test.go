package flow

import (
	"bytes"
	"crypto/sha256"
	"fmt"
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
		w, whole := New(m).NewWriter(ignore), make(map[int]bool)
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
					w.entries[s.entry[Backend]].Store(0)
				}
			default:
				s.control.Store(uint64(f.control.ended()))
				if fate == 4 {
					w.entries[s.entry[Client]].Store(0)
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

// If this fails, pinned tables would be misread: give the layout a new Version, and have Adopt migrate this one.
func TestVersion1KeepsItsBytes(t *testing.T) {
	m := newMemory(t, 64)
	table := view(m, [5]uint64{1 << 40, 2, 3, 4, 5 << 33})
	*table.header = header{version: Version, slots: 64, key: table.key, links: 7}
	actions := []Action{Direct, Encapsulate, FullNAT, DNAT}
	w := table.NewWriter(ignore)
	for n, state := range []State{
		Established, Streaming, Challenged, FinSent, HalfClosed, Closing, Answered, Opening,
		Accepted, Unanswered, Unconfirmed, Leaving, Reset, Closed, TimedOut, Closed,
	} {
		spec := specOf(table, n)
		spec.Status = NewStatus(actions[n%4], state, Backend, 9)
		w.insertCopy(&Copy{*spec, TickOf(1 << 40)}, 0)
		ref := table.NewTarget(uint32(n))
		table.SetTarget(ref, Neighbour(1, 2), []Health{Down, Up, Draining}[n%3])
		table.SetName(ref, 11)
	}
	stored := bytes.Join([][]byte{m.Header, m.Index, m.Slots, m.Targets, m.Names}, nil)
	if got := fmt.Sprintf("%.8x", sha256.Sum256(stored)); got != "3fe956c522a5fcfd" {
		t.Fatal(got)
	}
}

func TestATableThatCannotBeTrustedIsRefused(t *testing.T) {
	for want, damage := range map[string]func(*Table){
		"its layout has version 2, and this Weir knows 1": func(t *Table) { t.header.version++ },
		"its arrays do not have the sizes of layout 1":    func(t *Table) { t.header.slots++ },
		"slot 0 is damaged":                               func(t *Table) { t.slots[0].target = 1 << 30 },
	} {
		m := newMemory(t, 64)
		table := New(m)
		table.NewWriter(ignore).Insert(specOf(table, 1), 0, new(Flow))
		damage(table)
		if _, err := Adopt(m); fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
