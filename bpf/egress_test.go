package bpf

import (
	"maps"
	"net/netip"
	"testing"
)

func TestTheKernelHasExactlyTheEgressThatWasSetLast(t *testing.T) {
	m, err := NewMaps(64, 1)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	prefix := netip.MustParsePrefix
	to := func(destination string) Egress {
		return Egress{Sources: map[netip.Prefix][]netip.Prefix{prefix("10.0.0.0/24"): {prefix(destination)}}}
	}
	wide := to("0.0.0.0/0")
	wide.Except = map[netip.Prefix]bool{prefix("10.0.0.0/8"): true}

	for step, e := range []Egress{wide, to("192.0.2.0/24"), wide, {}, wide} {
		if err := m.SetEgress(e); err != nil {
			t.Fatalf("step %d: %v", step, err)
		}
		successor := &Maps{shared: m.shared, egress: make(egressTrie)}
		if err := successor.readEgress(); err != nil {
			t.Fatal(err)
		}
		if !maps.Equal(successor.egress, e.trie()) {
			t.Errorf("step %d: the kernel has %v, want %v", step, successor.egress, e.trie())
		}
	}
}
