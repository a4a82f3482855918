package bpf

import (
	"errors"
	"fmt"
	"maps"

	"github.com/cilium/ebpf"
)

// Steering is one interface's copy of the steering program, with or without the express lane.
type Steering struct {
	program *ebpf.Program
	sockets *ebpf.Map
}

// NewSteering loads the program over m, for frames with the given VLAN ids. Zero
// stands for no tag, which is the default. It is not attached to anything.
func NewSteering(m *Maps, vlans ...uint16) (*Steering, error) {
	if len(vlans) == 0 {
		vlans = []uint16{0}
	}
	links := make(map[uint16]int)
	for _, vlan := range vlans {
		links[vlan] = 0 // steering does not care which
	}
	return loadSteering(m.spec.Copy(), steerProgWeirSteer, links, m.shared)
}

func loadSteering(spec *ebpf.CollectionSpec, program string, links map[uint16]int, shared ...map[string]*ebpf.Map) (*Steering, error) {
	for vlan, link := range links {
		vlans := spec.Maps[steerMapVlans]
		vlans.Contents = append(vlans.Contents, ebpf.MapKV{Key: uint32(vlan), Value: uint8(link + 1)})
	}
	options := &ebpf.CollectionOptions{MapReplacements: make(map[string]*ebpf.Map)}
	for _, some := range shared {
		maps.Copy(options.MapReplacements, some)
	}
	// Only what is assigned is loaded.
	spec.Programs["chosen"] = spec.Programs[program]
	var objects struct {
		Program *ebpf.Program `ebpf:"chosen"`
		Sockets *ebpf.Map     `ebpf:"sockets"`
	}
	if err := spec.LoadAndAssign(&objects, options); err != nil {
		return nil, fmt.Errorf("load %s: %w", program, err)
	}
	return &Steering{objects.Program, objects.Sockets}, nil
}

// Program is valid until Close.
func (s *Steering) Program() *ebpf.Program { return s.program }

// SetSocket sends what is ours on a queue to an AF_XDP socket, until that closes.
func (s *Steering) SetSocket(queue, fd int) error {
	if err := s.sockets.Put(uint32(queue), uint32(fd)); err != nil {
		return fmt.Errorf("register socket of queue %d: %w", queue, err)
	}
	return nil
}

// Close releases the program.
func (s *Steering) Close() error { return errors.Join(s.program.Close(), s.sockets.Close()) }
