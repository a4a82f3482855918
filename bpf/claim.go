package bpf

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

// A Claim is traffic that belongs to the workers: one port of an address or,
// with a zero Protocol and Port, the whole address.
type Claim struct {
	Addr     netip.Addr
	Port     uint16
	Protocol uint8
}

func (c Claim) key() *xdpClaim {
	key := &xdpClaim{Addr: c.Addr.As16(), Protocol: c.Protocol}
	binary.BigEndian.PutUint16(key.Port[:], c.Port)
	return key
}

// Claim steers c to the workers.
func (m *Maps) Claim(c Claim) error {
	if err := m.shared[xdpMapClaims].Put(c.key(), uint8(0)); err != nil {
		return fmt.Errorf("steer %s: %w", c.Addr, err)
	}
	return nil
}

// Claims lists all that is claimed.
func (m *Maps) Claims() (list []Claim, err error) {
	var (
		key   xdpClaim
		value uint8
	)
	entries := m.shared[xdpMapClaims].Iterate()
	for entries.Next(&key, &value) {
		list = append(list, Claim{
			Addr:     netip.AddrFrom16(key.Addr).Unmap(),
			Port:     binary.BigEndian.Uint16(key.Port[:]),
			Protocol: key.Protocol,
		})
	}
	return list, entries.Err()
}

// Release leaves c to the kernel again.
func (m *Maps) Release(c Claim) error {
	if err := m.shared[xdpMapClaims].Delete(c.key()); err != nil {
		return fmt.Errorf("stop steering %s: %w", c.Addr, err)
	}
	return nil
}
