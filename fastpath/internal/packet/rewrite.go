package packet

import "math/bits"

// Translate rewrites p, which is TCP or UDP, so that its receiver answers with the tuple reply, and
// counts one hop. If p has no hop left, it does nothing and returns false.
// Afterwards p.Tuple still describes the packet as it arrived.
func (p *Packet) Translate(reply *Tuple) bool {
	b := p.Frame
	var delta uint64
	if p.Tuple.IPv6() {
		h := (*[EthernetLen + ipv6Len]byte)(b)
		if h[ipv6HopLimit] <= 1 {
			return false
		}
		h[ipv6HopLimit]--
		le.PutUint64(h[ipv6Addrs:], reply.Addrs[2])
		le.PutUint64(h[ipv6Addrs+8:], reply.Addrs[3])
		le.PutUint64(h[ipv6Addrs+16:], reply.Addrs[0])
		le.PutUint64(h[ipv6Addrs+24:], reply.Addrs[1])
		delta = add(^p.Tuple.addrSum(), reply.addrSum())
	} else {
		h := (*[EthernetLen + ipv4Len]byte)(b)
		ttl, checksum, addrs := h[ipv4TTL], le.Uint16(h[ipv4Checksum:]), reply.Addrs[0]
		if ttl <= 1 {
			return false
		}
		delta = add(^p.Tuple.Addrs[0], addrs)
		h[ipv4TTL] = ttl - 1
		le.PutUint16(h[ipv4Checksum:], adjust(checksum, add(delta, ^uint64(1))))
		le.PutUint64(h[ipv4Addrs:], bits.RotateLeft64(addrs, 32))
	}

	if p.Part == Later {
		return true
	}
	l4, before, after := int(p.l4), p.Tuple.Meta, uint32(reply.Meta)
	delta = add(delta, uint64(^uint32(before))+uint64(after))
	if uint8(before>>protocolShift) == TCP {
		h := (*[tcpLen]byte)(b[l4 : l4+tcpLen])
		le.PutUint32(h[:], bits.RotateLeft32(after, 16))
		le.PutUint16(h[tcpChecksum:], adjust(le.Uint16(h[tcpChecksum:]), delta))
		return true
	}
	h := (*[udpLen]byte)(b[l4 : l4+udpLen])
	le.PutUint32(h[:], bits.RotateLeft32(after, 16))
	if checksum := le.Uint16(h[udpChecksum:]); checksum != 0 { // zero means that the sender used none
		if checksum = adjust(checksum, delta); checksum == 0 {
			checksum = 0xffff
		}
		le.PutUint16(h[udpChecksum:], checksum)
	}
	return true
}

// CountHop lowers the TTL or the hop limit of any IP packet. If p has no hop left, it does nothing and returns false.
func (p *Packet) CountHop() bool {
	b, hops := p.Frame, ipv4TTL
	if p.Tuple.IPv6() {
		hops = ipv6HopLimit
	}
	if b[hops] <= 1 {
		return false
	}
	b[hops]--
	if !p.Tuple.IPv6() {
		le.PutUint16(b[ipv4Checksum:], adjust(le.Uint16(b[ipv4Checksum:]), ^uint64(1)))
	}
	return true
}
