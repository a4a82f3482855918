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
	if p.Part != Whole || !p.Tuple.HasPorts() { // a sender finishes it before it cuts a packet up
		return
	}
	segment := p.Frame[p.l4:p.end]
	udp := p.Tuple.Protocol() == UDP
	field := segment[udpChecksum:]
	if !udp {
		field = segment[tcpChecksum:]
	}
	if le.Uint16(field) != fold(p.pseudoHeaderSum()) {
		return
	}
	sum := ^fold(addBytes(0, segment))
	if sum == 0 && udp {
		sum = 0xffff
	}
	le.PutUint16(field, sum)
}
