package bpf

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
)

// Steering is one interface's copy of the steering program.
type Steering struct {
	objects steerObjects
}

// NewSteering loads the program over m, for frames with the given VLAN ids. Zero
// stands for no tag, which is the default. It is not attached to anything.
func NewSteering(m *Maps, vlans ...uint16) (*Steering, error) {
	s := new(Steering)
	if err := m.spec.LoadAndAssign(&s.objects, &ebpf.CollectionOptions{MapReplacements: m.shared}); err != nil {
		return nil, fmt.Errorf("load steering program: %w", err)
	}
	if len(vlans) == 0 {
		vlans = []uint16{0}
	}
	for _, vlan := range vlans {
		if err := s.objects.Vlans.Put(uint32(vlan), uint8(1)); err != nil {
			return nil, errors.Join(fmt.Errorf("steer VLAN %d: %w", vlan, err), s.Close())
		}
	}
	return s, nil
}

// Program is valid until Close.
func (s *Steering) Program() *ebpf.Program { return s.objects.WeirSteer }

// SetSocket sends what is ours on a queue to an AF_XDP socket, until that closes.
func (s *Steering) SetSocket(queue, fd int) error {
	if err := s.objects.Sockets.Put(uint32(queue), uint32(fd)); err != nil {
		return fmt.Errorf("register socket of queue %d: %w", queue, err)
	}
	return nil
}

// Close releases the program.
func (s *Steering) Close() error { return s.objects.Close() }
