package packet

import "math/bits"

// Translate rewrites p so that its receiver answers with the tuple reply, and
// counts one hop. If p has no hop left, it does nothing and returns false.
// Afterwards p.Tuple still describes the packet as it arrived.
func (p *Packet) Translate(reply *Tuple) bool {
	var delta uint64
	if p.Tuple.IPv6() {
		b := (*[EthernetLen + ipv6Len]byte)(p.Frame)
		if b[ipv6HopLimit] <= 1 {
			return false
		}
		b[ipv6HopLimit]--
		le.PutUint64(b[ipv6Addrs:], reply.Addrs[2])
		le.PutUint64(b[ipv6Addrs+8:], reply.Addrs[3])
		le.PutUint64(b[ipv6Addrs+16:], reply.Addrs[0])
		le.PutUint64(b[ipv6Addrs+24:], reply.Addrs[1])
		delta = add(^p.Tuple.addrSum(), reply.addrSum())
	} else {
		b := (*[EthernetLen + ipv4Len]byte)(p.Frame)
		if b[ipv4TTL] <= 1 {
			return false
		}
		b[ipv4TTL]--
		le.PutUint64(b[ipv4Addrs:], bits.RotateLeft64(reply.Addrs[0], 32))
		delta = add(^p.Tuple.Addrs[0], reply.Addrs[0])
		adjust(b[ipv4Checksum:], add(delta, ^uint64(1)))
	}

	segment := p.Frame[p.l4:p.end]
	header := (*[udpLen]byte)(segment)
	le.PutUint32(header[:], bits.RotateLeft32(uint32(reply.Meta), 16))
	delta = add(delta, uint64(^uint32(p.Tuple.Meta))+uint64(uint32(reply.Meta)))
	if p.Tuple.Protocol() == TCP {
		adjust(segment[tcpChecksum:tcpLen], delta)
	} else if field := header[udpChecksum:]; le.Uint16(field) != 0 { // zero means that the sender used none
		adjust(field, delta)
		if le.Uint16(field) == 0 {
			le.PutUint16(field, 0xffff)
		}
	}
	return true
}
