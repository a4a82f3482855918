package bpf

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cilium/ebpf"
)

// PinPrefix begins the name of all that Weir pins, in any version.
const PinPrefix = "weir_"

func pinPath(dir, name string) string { return filepath.Join(dir, PinPrefix+name) }

// laterMaps are those that an earlier release may have left the others without. They start empty.
var laterMaps = []string{steerMapPassages, steerMapDeadline}

// LoadMaps opens the maps that Pin left in dir. The error is os.ErrNotExist if there are none.
func LoadMaps(dir string) (*Maps, error) {
	m, err := makeMaps(func(spec *ebpf.MapSpec) (*ebpf.Map, error) {
		pinned, err := ebpf.LoadPinnedMap(pinPath(dir, spec.Name), nil)
		if errors.Is(err, os.ErrNotExist) && slices.Contains(laterMaps, spec.Name) {
			return ebpf.NewMap(spec)
		} else if err != nil {
			return nil, err
		}
		if spec.Flags == mappable {
			spec.MaxEntries = pinned.MaxEntries()
		}
		if err := spec.Compatible(pinned); err != nil {
			return nil, errors.Join(fmt.Errorf("map %s: %w", spec.Name, err), pinned.Close())
		}
		return pinned, nil
	})
	if err != nil {
		return nil, err
	}
	for _, name := range laterMaps {
		if !m.shared[name].IsPinned() {
			err = errors.Join(err, m.shared[name].Pin(pinPath(dir, name)))
		}
	}
	if err = errors.Join(err, m.readPassages()); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Pin keeps the maps in dir, in place of any others. The header goes first and comes last, so no mixture is ever loaded.
func (m *Maps) Pin(dir string) error {
	remove := func(name string) error {
		if err := os.Remove(pinPath(dir, name)); !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := remove(steerMapFlowHeader); err != nil {
		return err
	}
	for name, shared := range m.shared {
		if name == steerMapFlowHeader {
			continue
		}
		if err := errors.Join(remove(name), shared.Pin(pinPath(dir, name))); err != nil {
			return fmt.Errorf("pin map %s: %w", name, err)
		}
	}
	return m.shared[steerMapFlowHeader].Pin(pinPath(dir, steerMapFlowHeader))
}
