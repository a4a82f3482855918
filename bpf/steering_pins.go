package bpf

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
)

// Some drivers restart the card whenever its program is swapped, even for an equal one. So a steering program's own
// maps are pinned under its id and a fingerprint, and a process that would load the same program uses them instead.
const steeringPrefix = PinPrefix + "steering_"

// steeringPin begins the names of a program's pins. It is the same only for the same object over the same shared maps.
func (m *Maps) steeringPin(program ebpf.ProgramID) (string, error) {
	sum := sha256.New()
	sum.Write(_XdpBytes)
	for _, name := range slices.Sorted(maps.Keys(m.shared)) {
		info, err := m.shared[name].Info()
		if err != nil {
			return "", fmt.Errorf("identify map %s: %w", name, err)
		}
		id, _ := info.ID() // every kernel with AF_XDP has one
		sum.Write(fmt.Append(nil, name, id))
	}
	return fmt.Sprintf("%s%d_%x_", steeringPrefix, program, sum.Sum(nil)[:8]), nil
}

// Pin lets LoadSteering find what NewSteering loaded over m.
func (s *Steering) Pin(m *Maps, dir string) error {
	info, err := s.program.Info()
	if err != nil {
		return fmt.Errorf("identify the program: %w", err)
	}
	id, _ := info.ID() // every kernel with AF_XDP has one
	pin, err := m.steeringPin(id)
	if err != nil {
		return err
	}
	for name, own := range s.own {
		if err := own.Pin(filepath.Join(dir, pin+name)); err != nil {
			return fmt.Errorf("pin map %s: %w", name, err)
		}
	}
	return nil
}

// LoadSteering takes over a running program.
// The error is os.ErrNotExist unless NewSteering would load the same over m.
func LoadSteering(m *Maps, dir string, program ebpf.ProgramID) (*Steering, error) {
	pin, err := m.steeringPin(program)
	if err != nil {
		return nil, err
	}
	s := &Steering{own: make(map[string]*ebpf.Map), links: make(map[uint16]int)}
	for _, name := range ownMaps {
		own, err := ebpf.LoadPinnedMap(filepath.Join(dir, pin+name), nil)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.own[name] = own
	}
	if err := errors.Join(s.mapCredits(), s.readLinks()); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Steering) readLinks() error {
	vlans := s.own[xdpMapVlans]
	ids, links := make([]uint32, vlans.MaxEntries()), make([]uint8, vlans.MaxEntries())
	n, err := vlans.BatchLookup(new(ebpf.MapBatchCursor), ids, links, nil)
	if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return fmt.Errorf("read the steered VLANs: %w", err)
	}
	for i, link := range links[:n] {
		if link != 0 {
			s.links[uint16(ids[i])] = int(link) - 1
		}
	}
	return nil
}

// UnpinSteering removes from dir the maps of all steering programs but those that are kept.
func UnpinSteering(dir string, kept []ebpf.ProgramID) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		owns := func(id ebpf.ProgramID) bool {
			return strings.HasPrefix(entry.Name(), fmt.Sprintf("%s%d_", steeringPrefix, id))
		}
		if strings.HasPrefix(entry.Name(), steeringPrefix) && !slices.ContainsFunc(kept, owns) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
