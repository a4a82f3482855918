package bpf

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"net/netip"
	"slices"
)

// Egress is the traffic that belongs to the workers because of where it comes from.
type Egress struct {
	// Sources gives the destinations of each. Only the longest source that matches counts.
	Sources map[netip.Prefix][]netip.Prefix
	// Except is true, by longest prefix, for the destinations that stay the kernel's.
	Except map[netip.Prefix]bool
}

// The sets of steer.h. Those of destinations are numbered by their content, so that a pinned one keeps its meaning.
const (
	setSources = iota
	setExcept
	firstDestinationSet
)

// egressTrie is the content of the map that steer.h calls egress.
type egressTrie map[xdpEgressPrefix]uint32

func egressKey(set uint32, p netip.Prefix) xdpEgressPrefix {
	const setBits = 32
	mappedBits := 128 - p.Addr().BitLen() + p.Bits()
	return xdpEgressPrefix{Bits: uint32(setBits + mappedBits), Set: set, Addr: p.Masked().Addr().As16()}
}

func (e Egress) trie() egressTrie {
	trie := make(egressTrie)
	for p, except := range e.Except {
		trie[egressKey(setExcept, p)] = flag[uint32](except)
	}
	sets := make(map[uint32][]netip.Prefix)
	for source, destinations := range e.Sources {
		set := numberSet(destinations, sets)
		trie[egressKey(setSources, source)] = set
		if sets[set] != nil {
			continue
		}
		sets[set] = destinations
		for _, p := range destinations {
			trie[egressKey(set, p)] = 1
		}
	}
	return trie
}

// numberSet returns a hash of the destinations, or the next number after it that no different set has taken.
func numberSet(destinations []netip.Prefix, taken map[uint32][]netip.Prefix) uint32 {
	var text []byte
	for _, p := range destinations {
		text, _ = p.AppendBinary(text) // it cannot fail
	}
	set := max(crc32.ChecksumIEEE(text), firstDestinationSet)
	for taken[set] != nil && !slices.Equal(taken[set], destinations) {
		set = max(set+1, firstDestinationSet)
	}
	return set
}

func (t egressTrie) sourcesFirst() []xdpEgressPrefix {
	return slices.SortedFunc(maps.Keys(t), func(a, b xdpEgressPrefix) int { return cmp.Compare(a.Set, b.Set) })
}

// AddEgress steers e to the workers, beside what is steered already.
func (m *Maps) AddEgress(e Egress) error { return m.putEgress(e.trie()) }

// CopyEgress steers to the workers what other maps do, beside what is steered already.
func (m *Maps) CopyEgress(from *Maps) error { return m.putEgress(from.egress) }

// SetEgress steers e to the workers, and leaves all other traffic from its sources to the kernel.
func (m *Maps) SetEgress(e Egress) error {
	wanted := e.trie()
	err := m.putEgress(wanted)
	for _, key := range m.egress.sourcesFirst() {
		if _, keep := wanted[key]; keep {
			continue
		}
		if failure := m.shared[xdpMapEgress].Delete(&key); failure != nil {
			return errors.Join(err, fmt.Errorf("stop steering egress: %w", failure))
		}
		delete(m.egress, key)
	}
	return err
}

// putEgress adds a source only after all that it leads to.
func (m *Maps) putEgress(wanted egressTrie) error {
	for _, key := range slices.Backward(wanted.sourcesFirst()) {
		if old, known := m.egress[key]; known && old == wanted[key] {
			continue
		}
		if err := m.shared[xdpMapEgress].Put(&key, wanted[key]); err != nil {
			return fmt.Errorf("steer egress: %w", err)
		}
		m.egress[key] = wanted[key]
	}
	return nil
}

func (m *Maps) readEgress() error {
	var (
		key   xdpEgressPrefix
		value uint32
	)
	entries := m.shared[xdpMapEgress].Iterate()
	for entries.Next(&key, &value) {
		m.egress[key] = value
	}
	return entries.Err()
}
