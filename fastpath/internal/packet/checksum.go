package packet

import "math/bits"

// add is one's complement addition.
func add(a, b uint64) uint64 {
	sum, carry := bits.Add64(a, b, 0)
	sum, _ = bits.Add64(sum, 0, carry)
	return sum
}

// fold reduces a one's complement sum to 16 bits.
func fold(sum uint64) uint16 {
	half := uint32((sum + bits.RotateLeft64(sum, 32)) >> 32)
	return uint16((half + bits.RotateLeft32(half, 16)) >> 16)
}

func addBytes(sum uint64, b []byte) uint64 {
	for ; len(b) >= 32; b = b[32:] {
		var carry uint64
		sum, carry = bits.Add64(sum, le.Uint64(b), 0)
		sum, carry = bits.Add64(sum, le.Uint64(b[8:]), carry)
		sum, carry = bits.Add64(sum, le.Uint64(b[16:]), carry)
		sum, carry = bits.Add64(sum, le.Uint64(b[24:]), carry)
		sum = add(sum, carry)
	}
	for ; len(b) >= 2; b = b[2:] {
		sum = add(sum, uint64(le.Uint16(b)))
	}
	if len(b) == 1 {
		sum = add(sum, uint64(b[0]))
	}
	return sum
}

// adjust updates a checksum for data whose sum grew by delta (RFC 1624). One that was wrong stays wrong.
func adjust(checksum uint16, delta uint64) uint16 { return ^fold(add(delta, uint64(^checksum))) }

// omitted reports whether sum says that the sender computed no checksum.
func (c *checksumField) omitted(sum uint16) bool { return sum == 0 && c.optional }

// encode returns sum as it is sent.
func (c *checksumField) encode(sum uint16) uint16 {
	if c.nonzero {
		return nonzero(sum)
	}
	return sum
}

// nonzero returns the other form of a sum of zero.
func nonzero(sum uint16) uint16 {
	if sum == 0 {
		return 0xffff
	}
	return sum
}

// setHeaderChecksum computes that of a whole IPv4 header.
func setHeaderChecksum(header []byte) {
	field := header[ipv4Checksum-EthernetLen:]
	le.PutUint16(field, 0)
	le.PutUint16(field, ^fold(addBytes(0, header)))
}

// addrSum needs the words that IPv4 does not use to be zero.
func (t *Tuple) addrSum() uint64 {
	sum, carry := bits.Add64(t.Addrs[0], t.Addrs[1], 0)
	sum, carry = bits.Add64(sum, t.Addrs[2], carry)
	sum, carry = bits.Add64(sum, t.Addrs[3], carry)
	return add(sum, carry)
}

func (p *Packet) pseudoHeaderSum() uint64 {
	return add(p.Tuple.addrSum(), uint64(p.Tuple.Protocol())<<8+uint64(bits.ReverseBytes16(p.end-p.l4)))
}

// FinishChecksum does the work that a sender on the same machine left to its
// network card: such a packet holds only the sum of its pseudo-header. Any
// other is left as it is, so a corrupt one stays corrupt.
func (p *Packet) FinishChecksum() {
	c := p.Tuple.checksumField()
	if p.Part != Whole || !c.complete { // a sender finishes the checksum before it fragments a packet
		return
	}
	segment := p.Frame[p.l4:p.end]
	field := segment[c.offset:]
	if le.Uint16(field) == fold(p.pseudoHeaderSum()) {
		le.PutUint16(field, c.encode(^fold(addBytes(0, segment))))
	}
}

// Intact verifies p's checksums. Under IPv4, an optional one may be omitted. No fragment passes.
func (p *Packet) Intact() bool {
	switch c := p.Tuple.checksumField(); {
	case p.Part != Whole:
		return false
	case p.Tuple.IsICMP():
		return p.intact(p.icmpPseudoHeaderSum())
	case !c.complete:
		return p.headerIntact()
	case !p.Tuple.IPv6() && c.omitted(le.Uint16(p.Frame[p.l4+uint16(c.offset):])):
		return p.headerIntact()
	}
	return p.intact(p.pseudoHeaderSum())
}

func (p *Packet) intact(pseudoHeader uint64) bool {
	return fold(addBytes(pseudoHeader, p.Frame[p.l4:p.end])) == 0xffff && p.headerIntact()
}

func (p *Packet) headerIntact() bool {
	return p.Tuple.IPv6() || fold(addBytes(0, p.Frame[EthernetLen:p.l4])) == 0xffff
}

// setChecksum computes that of a new packet, whose field is still zero.
func (p *Packet) setChecksum() {
	if c := p.Tuple.checksumField(); c.complete {
		segment := p.Frame[p.l4:p.end]
		le.PutUint16(segment[c.offset:], c.encode(^fold(addBytes(p.pseudoHeaderSum(), segment))))
	}
}
