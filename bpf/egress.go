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

// The sets of steer.c. Those of destinations are named for their content, so that a pinned one keeps its meaning.
const (
	setSources = iota
	setExcept
	firstDestinationSet
)

func passageOf(set uint32, p netip.Prefix) steerPassage {
	return steerPassage{Bits: uint32(32 + 128 - p.Addr().BitLen() + p.Bits()), Set: set, Addr: p.Masked().Addr().As16()}
}

func (e Egress) passages() map[steerPassage]uint32 {
	all, named := make(map[steerPassage]uint32), make(map[uint32][]netip.Prefix)
	for p, except := range e.Except {
		all[passageOf(setExcept, p)] = map[bool]uint32{true: 1}[except]
	}
	var text []byte
	for source, destinations := range e.Sources {
		text = text[:0]
		for _, p := range destinations {
			text, _ = p.AppendBinary(text) // it cannot fail
		}
		set := max(crc32.ChecksumIEEE(text), firstDestinationSet)
		for named[set] != nil && !slices.Equal(named[set], destinations) {
			set = max(set+1, firstDestinationSet)
		}
		if all[passageOf(setSources, source)] = set; named[set] != nil {
			continue
		}
		named[set] = destinations
		for _, p := range destinations {
			all[passageOf(set, p)] = 1
		}
	}
	return all
}

// AddEgress steers e to the workers, beside what is steered already.
func (m *Maps) AddEgress(e Egress) error { return m.putPassages(e.passages()) }

// SetEgress steers e to the workers, and leaves all other traffic from its sources to the kernel.
func (m *Maps) SetEgress(e Egress) error {
	wanted := e.passages()
	err := m.putPassages(wanted)
	for _, key := range sourcesFirst(m.passages) {
		if _, keep := wanted[key]; keep {
			continue
		}
		if failure := m.shared[steerMapPassages].Delete(&key); failure != nil {
			return errors.Join(err, fmt.Errorf("stop steering egress: %w", failure))
		}
		delete(m.passages, key)
	}
	return err
}

// putPassages adds a source only after all that it leads to.
func (m *Maps) putPassages(wanted map[steerPassage]uint32) error {
	for _, key := range slices.Backward(sourcesFirst(wanted)) {
		if old, known := m.passages[key]; known && old == wanted[key] {
			continue
		}
		if err := m.shared[steerMapPassages].Put(&key, wanted[key]); err != nil {
			return fmt.Errorf("steer egress: %w", err)
		}
		m.passages[key] = wanted[key]
	}
	return nil
}

func sourcesFirst(passages map[steerPassage]uint32) []steerPassage {
	return slices.SortedFunc(maps.Keys(passages), func(a, b steerPassage) int { return cmp.Compare(a.Set, b.Set) })
}

func (m *Maps) readPassages() error {
	var (
		key   steerPassage
		value uint32
	)
	entries := m.shared[steerMapPassages].Iterate()
	for entries.Next(&key, &value) {
		m.passages[key] = value
	}
	return entries.Err()
}
