package fragment

import "testing"

func TestNoIDRecursWithinHalfTheirRange(t *testing.T) {
	s, err := New()
	if err != nil {
		t.Fatal(err)
	}
	last := make(map[uint16]int)
	for n := range 1 << 18 {
		id := uint16(s.NewID())
		if before, seen := last[id]; seen && n-before < 1<<15 {
			t.Fatalf("id %d came again after %d", id, n-before)
		}
		last[id] = n
	}
}
