// Package bpf loads the XDP steering program and the maps that it shares with the
// workers, and the program that ends tunnels on a backend. It knows
// the size of the flow table's arrays, not their meaning.
package bpf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

//go:generate go tool bpf2go -target bpfel -tags linux steer steer.c

// Maps is the state that the steering programs of all interfaces share.
type Maps struct {
	// The flow table's arrays, mapped into this process until Close.
	Header, Index, Slots, Targets []byte

	spec   *ebpf.CollectionSpec
	shared map[string]*ebpf.Map
	mapped [][]byte
}

// NewMaps creates zeroed maps with room for so many flows and targets.
func NewMaps(flows, targets int) (_ *Maps, err error) {
	spec, err := loadSteer()
	if err != nil {
		return nil, err
	}
	m := &Maps{spec: spec, shared: make(map[string]*ebpf.Map)}
	defer func() {
		if err != nil {
			_ = m.Close()
		}
	}()

	for _, name := range []string{steerMapClaims, steerMapDatagrams, steerMapNoSocket} {
		if err := m.create(name); err != nil {
			return nil, err
		}
	}
	for _, array := range []struct {
		name    string
		entries int
		memory  *[]byte
	}{
		{steerMapFlowHeader, 1, &m.Header},
		{steerMapFlowIndex, flows, &m.Index},
		{steerMapFlowSlots, flows, &m.Slots},
		{steerMapFlowTargets, targets, &m.Targets},
	} {
		if *array.memory, err = m.createMapped(array.name, array.entries); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (m *Maps) create(name string) error {
	created, err := ebpf.NewMap(m.spec.Maps[name])
	if errors.Is(err, unix.EPERM) {
		return fmt.Errorf("create BPF map: %w; run as root, or with CAP_BPF, CAP_NET_ADMIN, CAP_NET_RAW and CAP_IPC_LOCK", unix.EPERM)
	}
	if err != nil {
		return fmt.Errorf("create BPF map %s: %w", name, err)
	}
	m.shared[name] = created
	return nil
}

func (m *Maps) createMapped(name string, entries int) ([]byte, error) {
	spec := m.spec.Maps[name]
	spec.MaxEntries = uint32(entries)
	if err := m.create(name); err != nil {
		return nil, err
	}
	memory, err := unix.Mmap(m.shared[name].FD(), 0, entries*int(spec.ValueSize), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s into memory: %w", name, err)
	}
	m.mapped = append(m.mapped, memory)
	return memory, nil
}

// A Claim is traffic that belongs to the workers: one port of an address or,
// with a zero Protocol and Port, the whole address.
type Claim struct {
	Addr     netip.Addr
	Port     uint16
	Protocol uint8
}

func (c Claim) key() *steerClaim {
	key := &steerClaim{Addr: c.Addr.As16(), Protocol: c.Protocol}
	binary.BigEndian.PutUint16(key.Port[:], c.Port)
	return key
}

// Claim steers c to the workers.
func (m *Maps) Claim(c Claim) error {
	if err := m.shared[steerMapClaims].Put(c.key(), uint8(0)); err != nil {
		return fmt.Errorf("steer %s: %w", c.Addr, err)
	}
	return nil
}

// Release leaves c to the kernel again.
func (m *Maps) Release(c Claim) error {
	if err := m.shared[steerMapClaims].Delete(c.key()); err != nil {
		return fmt.Errorf("stop steering %s: %w", c.Addr, err)
	}
	return nil
}

// NoSocket counts the packets that were dropped because their queue had no socket.
func (m *Maps) NoSocket() (uint64, error) { return sum(m.shared[steerMapNoSocket], 0) }

func sum(counters *ebpf.Map, key uint32) (total uint64, err error) {
	var perCPU []uint64
	if err := counters.Lookup(key, &perCPU); err != nil {
		return 0, fmt.Errorf("read BPF counter: %w", err)
	}
	for _, n := range perCPU {
		total += n
	}
	return total, nil
}

// Close unmaps the arrays and releases the maps.
func (m *Maps) Close() error {
	var errs []error
	for _, memory := range m.mapped {
		errs = append(errs, unix.Munmap(memory))
	}
	for _, shared := range m.shared {
		errs = append(errs, shared.Close())
	}
	return errors.Join(errs...)
}
