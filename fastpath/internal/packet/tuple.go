// Package packet reads and rewrites Ethernet frames in place. It knows nothing
// of flows, backends or sockets.
//
// Header fields are loaded as little-endian words and never swapped unless
// their value matters: comparing, hashing and the Internet checksum do not care.
package packet

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
)

var (
	le = binary.LittleEndian
	be = binary.BigEndian
)

const (
	protocolShift = 32
	metaIPv6      = 1 << 40
)

// A Tuple names one direction of a flow.
type Tuple struct {
	// Addrs is the source and then the destination, as on the wire. IPv4 uses
	// the first word, and leaves the others zero.
	Addrs [4]uint64
	// Meta is the two ports as on the wire, then the protocol, then a bit for IPv6.
	Meta uint64
}

// An Endpoint is one side of a Tuple.
type Endpoint struct {
	Head, Tail uint64 // the address's two halves, as on the wire
	Meta       uint64 // as in Tuple, with only the first port
}

// NewEndpoint converts an address and port to wire form.
func NewEndpoint(protocol uint8, addr netip.AddrPort) Endpoint {
	b := addr.Addr().As16()
	e := Endpoint{Meta: uint64(protocol) << protocolShift}
	if addr.Addr().Is4() {
		e.Head = uint64(le.Uint32(b[12:]))
	} else {
		e.Head, e.Tail = le.Uint64(b[:]), le.Uint64(b[8:])
		e.Meta |= metaIPv6
	}
	return e.WithPort(addr.Port())
}

// WithPort returns e with another port.
func (e Endpoint) WithPort(port uint16) Endpoint {
	e.Meta = e.Meta&^0xffff | uint64(bits.ReverseBytes16(port))
	return e
}

// At returns e with the address of another, in its family.
func (e Endpoint) At(other Endpoint) Endpoint { return Endpoint{other.Head, other.Tail, e.Meta} }

// Whole returns e without its port and its protocol.
func (e Endpoint) Whole() Endpoint { return Endpoint{e.Head, e.Tail, e.Meta & metaIPv6} }

// IPv6 reports whether e uses both its address words.
func (e Endpoint) IPv6() bool { return e.Meta&metaIPv6 != 0 }

// IP returns e's address.
func (e Endpoint) IP() netip.Addr {
	var b [16]byte
	le.PutUint64(b[:], e.Head)
	if !e.IPv6() {
		return netip.AddrFrom4([4]byte(b[:]))
	}
	le.PutUint64(b[8:], e.Tail)
	return netip.AddrFrom16(b)
}

// Protocol returns the IP protocol number.
func (e Endpoint) Protocol() uint8 { return uint8(e.Meta >> protocolShift) }

// Port returns e's port.
func (e Endpoint) Port() uint16 { return bits.ReverseBytes16(uint16(e.Meta)) }

// AddrPort returns e's address and port.
func (e Endpoint) AddrPort() netip.AddrPort { return netip.AddrPortFrom(e.IP(), e.Port()) }

// Plus returns e with an address that is n higher in its last 32 bits.
func (e Endpoint) Plus(n uint32) Endpoint {
	if e.IPv6() {
		e.Tail = bits.ReverseBytes64(bits.ReverseBytes64(e.Tail) + uint64(n))
	} else {
		e.Head = uint64(bits.ReverseBytes32(bits.ReverseBytes32(uint32(e.Head)) + n))
	}
	return e
}

// SameAddr reports whether two endpoints of one family differ at most in their ports.
func (e Endpoint) SameAddr(other Endpoint) bool { return e.Head == other.Head && e.Tail == other.Tail }

// IsHost reports whether e could be one host on the network: it is not
// unspecified, loopback, multicast or broadcast.
func (e Endpoint) IsHost() bool {
	first := uint8(e.Head)
	if e.IPv6() {
		return first != 0xff && e.Head != 0
	}
	return first != 0 && first != 127 && first>>4 != 0xe && e.Head != 0xffffffff
}

// Set makes t the tuple from src to dst, which share a family and a protocol.
func (t *Tuple) Set(src, dst Endpoint) {
	t.Meta = src.Meta | dst.Meta&0xffff<<16
	if t.IPv6() {
		t.Addrs[0], t.Addrs[1], t.Addrs[2], t.Addrs[3] = src.Head, src.Tail, dst.Head, dst.Tail
	} else {
		t.Addrs[0], t.Addrs[1], t.Addrs[2], t.Addrs[3] = src.Head|dst.Head<<32, 0, 0, 0
	}
}

// Reversed returns the tuple of an answer to t.
func (t *Tuple) Reversed() (r Tuple) {
	r.Set(t.Dst(), t.Src())
	return r
}

// reverse is Reversed in place, which spares a copy.
func (t *Tuple) reverse() {
	t.Meta = t.Meta&^0xffffffff | uint64(bits.RotateLeft32(uint32(t.Meta), 16))
	if t.IPv6() {
		t.Addrs[0], t.Addrs[1], t.Addrs[2], t.Addrs[3] = t.Addrs[2], t.Addrs[3], t.Addrs[0], t.Addrs[1]
	} else {
		t.Addrs[0] = bits.RotateLeft64(t.Addrs[0], 32)
	}
}

// IPv6 reports whether t uses all its address words.
func (t *Tuple) IPv6() bool { return t.Meta&metaIPv6 != 0 }

// EitherIPv6 tests two tuples at the cost of one.
func (t *Tuple) EitherIPv6(other *Tuple) bool { return (t.Meta|other.Meta)&metaIPv6 != 0 }

// Protocol returns the IP protocol number.
func (t *Tuple) Protocol() uint8 { return uint8(t.Meta >> protocolShift) }

func (t *Tuple) setProtocol(protocol uint8) {
	t.Meta = t.Meta&metaIPv6 | uint64(protocol)<<protocolShift
}

// Src returns the sender's side.
func (t *Tuple) Src() Endpoint {
	meta := t.Meta &^ 0xffff0000
	if t.IPv6() {
		return Endpoint{t.Addrs[0], t.Addrs[1], meta}
	}
	return Endpoint{t.Addrs[0] & 0xffffffff, 0, meta}
}

// Dst returns the receiver's side.
func (t *Tuple) Dst() Endpoint {
	meta := t.Meta&^0xffffffff | t.Meta>>16&0xffff
	if t.IPv6() {
		return Endpoint{t.Addrs[2], t.Addrs[3], meta}
	}
	return Endpoint{t.Addrs[0] >> 32, 0, meta}
}

func (t *Tuple) String() string {
	return fmt.Sprintf("%v > %v/%d", t.Src().AddrPort(), t.Dst().AddrPort(), t.Protocol())
}
