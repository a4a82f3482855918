package tally

import (
	"sync"
	"testing"

	"pgregory.net/rapid"
)

func newTable(t *testing.T, entries int) *Table {
	table, err := New(entries)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestCountsAreExactWhileKeysFitAndNeverTooHigh(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		table, want := newTable(outer, ways), make(map[Key]int)
		keys := rapid.IntRange(1, 3*ways).Draw(t, "keys")
		for _, step := range rapid.SliceOf(rapid.IntRange(0, 3*keys-1)).Draw(t, "steps") {
			key := Key(step / 3)
			if step%3 == 0 && want[key] > 0 {
				want[key]--
				table.Add(key, -1)
			} else {
				want[key]++
				table.Add(key, +1)
			}
			if got := table.Count(key); got > want[key] || got < want[key] && keys <= 2*ways {
				t.Fatalf("key %d has %d, want %d", key, got, want[key])
			}
		}
	})
}

func TestAHighCountOutlastsAnyNumberOfLowOnes(t *testing.T) {
	table := newTable(t, ways)
	for n := range Key(1000) {
		table.Add(0, +1)
		table.Add(0, +1)
		table.Add(1+n, +1)
	}
	if got := table.Count(0); got != 2000 {
		t.Fatal(got)
	}
}

func TestRacersLoseNoCount(t *testing.T) {
	table := newTable(t, 1024)
	var running sync.WaitGroup
	for range 4 {
		running.Go(func() {
			for range 50_000 {
				table.Add(7, +1)
				table.Add(7, -1)
			}
			table.Add(7, +1)
		})
	}
	running.Wait()
	if got := table.Count(7); got != 4 {
		t.Fatal(got)
	}
}
