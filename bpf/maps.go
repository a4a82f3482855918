// Package bpf loads the XDP programs and the maps that they share with the
// workers, and the program that ends tunnels on a backend. It knows
// the size of the flow table's arrays, not their meaning.
package bpf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// With 32-bit registers, the compiler would spill them as the narrow stores that headers.h warns of.
//go:generate go tool bpf2go -target bpfel -tags linux steer steer.c -- -mcpu=v2

// Maps is the state that the steering programs of all interfaces share.
type Maps struct {
	// The flow table's arrays, mapped into this process until Close.
	Header, Index, Slots, Targets, Names []byte

	spec   *ebpf.CollectionSpec
	shared map[string]*ebpf.Map
	mapped [][]byte

	deadline []byte
	passages map[steerPassage]uint32 // as the kernel has them
}

const (
	mappable = unix.BPF_F_MMAPABLE
	// No program reads this array. It is a map only so that it can be pinned.
	mapFlowNames = "flow_names"
)

// NewMaps creates zeroed maps with room for so many flows and targets.
func NewMaps(flows, targets int) (*Maps, error) {
	sizes := map[string]int{steerMapFlowIndex: flows, steerMapFlowSlots: flows, steerMapFlowTargets: targets, mapFlowNames: targets}
	return makeMaps(func(spec *ebpf.MapSpec) (*ebpf.Map, error) {
		spec.MaxEntries = cmp.Or(uint32(sizes[spec.Name]), spec.MaxEntries)
		created, err := ebpf.NewMap(spec)
		if errors.Is(err, unix.EPERM) {
			return nil, fmt.Errorf("create BPF map: %w; run as root, or with CAP_BPF, CAP_NET_ADMIN, CAP_NET_RAW and CAP_IPC_LOCK", unix.EPERM)
		}
		if err != nil {
			return nil, fmt.Errorf("create BPF map %s: %w", spec.Name, err)
		}
		return created, nil
	})
}

// makeMaps has open give each map, and complete its spec.
func makeMaps(open func(*ebpf.MapSpec) (*ebpf.Map, error)) (*Maps, error) {
	spec, err := loadSteer()
	if err != nil {
		return nil, err
	}
	spec.Maps[mapFlowNames] = &ebpf.MapSpec{Name: mapFlowNames, Type: ebpf.Array, Flags: mappable, KeySize: 4, ValueSize: 8}
	m := &Maps{spec: spec, shared: make(map[string]*ebpf.Map), passages: make(map[steerPassage]uint32)}
	for name, memory := range map[string]*[]byte{
		steerMapClaims: nil, steerMapDatagrams: nil, steerMapNoSocket: nil, steerMapPassages: nil,
		steerMapDeadline:   &m.deadline,
		steerMapFlowHeader: &m.Header, steerMapFlowIndex: &m.Index, steerMapFlowSlots: &m.Slots, steerMapFlowTargets: &m.Targets, mapFlowNames: &m.Names,
	} {
		shared, err := open(spec.Maps[name])
		if err != nil {
			return nil, errors.Join(err, m.Close())
		}
		if m.shared[name] = shared; memory == nil {
			continue
		}
		if *memory, err = mapArray(shared, unix.PROT_READ|unix.PROT_WRITE); err != nil {
			return nil, errors.Join(err, m.Close())
		}
		m.mapped = append(m.mapped, *memory)
	}
	return m, nil
}

// mapArray maps it all at once: a fault for each page would hold up a worker, or the adoption of a table.
func mapArray(array *ebpf.Map, access int) ([]byte, error) {
	memory, err := unix.Mmap(array.FD(), 0, int(array.MaxEntries())*int(array.ValueSize()), access, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return nil, fmt.Errorf("map %v into memory: %w", array, err)
	}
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

// Claims lists them all.
func (m *Maps) Claims() (list []Claim, err error) {
	var (
		key   steerClaim
		value uint8
	)
	entries := m.shared[steerMapClaims].Iterate()
	for entries.Next(&key, &value) {
		list = append(list, Claim{netip.AddrFrom16(key.Addr).Unmap(), binary.BigEndian.Uint16(key.Port[:]), key.Protocol})
	}
	return list, entries.Err()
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

// Close unmaps the arrays, and releases the maps unless they are pinned.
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
