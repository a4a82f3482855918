package packet

import "math/bits"

// oneHopLess is what the sum of an IPv4 header grows by when its TTL falls by one.
const oneHopLess = ^uint64(1)

// Translate rewrites p so that its receiver answers with the tuple reply, and
// counts one hop. If p has no hop left, it does nothing and returns false.
// Afterwards p.Tuple still describes the packet as it arrived.
func (p *Packet) Translate(reply *Tuple) bool {
	if !p.TranslateUsual(reply) {
		return false
	}
	if protocol := p.Tuple.Protocol(); protocol != TCP && protocol != UDP && p.Part != Later {
		p.translateByTraits(reply)
	}
	return true
}

// TranslateUsual is Translate for TCP and UDP. Of any other protocol it rewrites only the IP header.
//
// Nearly every packet under NAT comes here. So the two have their traits written
// out, with fixed offsets and no call, which saves a sixth of the instructions.
func (p *Packet) TranslateUsual(reply *Tuple) bool {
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
		ttl := h[ipv4TTL]
		checksum := le.Uint16(h[ipv4Checksum:])
		addrs := reply.Addrs[0]
		if ttl <= 1 {
			return false
		}
		delta = add(^p.Tuple.Addrs[0], addrs)
		h[ipv4TTL] = ttl - 1
		le.PutUint16(h[ipv4Checksum:], adjust(checksum, add(delta, oneHopLess)))
		le.PutUint64(h[ipv4Addrs:], bits.RotateLeft64(addrs, 32))
	}

	if p.Part == Later {
		return true
	}
	l4 := int(p.l4)
	ports := uint32(reply.Meta)
	delta = add(delta, uint64(^uint32(p.Tuple.Meta))+uint64(ports))
	switch p.Tuple.Protocol() {
	case TCP:
		h := (*[tcpLen]byte)(b[l4 : l4+tcpLen])
		le.PutUint32(h[:], bits.RotateLeft32(ports, 16))
		le.PutUint16(h[tcpChecksum:], adjust(le.Uint16(h[tcpChecksum:]), delta))
	case UDP:
		h := (*[udpLen]byte)(b[l4 : l4+udpLen])
		le.PutUint32(h[:], bits.RotateLeft32(ports, 16))
		if sum := le.Uint16(h[udpChecksum:]); sum != 0 {
			le.PutUint16(h[udpChecksum:], nonzero(adjust(sum, delta)))
		}
	}
	return true
}

func (p *Packet) translateByTraits(reply *Tuple) {
	sent := reply.Reversed()
	translatePayload(p.Frame[p.l4:p.end], &p.Tuple, &sent)
}

// translatePayload adapts the start of any transport header, which may be cut short, to a new tuple.
func translatePayload(b []byte, from, to *Tuple) {
	if len(b) < minQuotedPayload {
		return
	}
	delta := add(^from.addrSum(), to.addrSum())
	if from.IsICMP() {
		translateICMP(b, to, delta)
		return
	}
	if from.HasPorts() {
		le.PutUint32(b, uint32(to.Meta))
		delta = add(delta, uint64(^uint32(from.Meta))+uint64(uint32(to.Meta)))
	}
	c := from.checksumField()
	if c.offset == 0 || int(c.offset)+2 > len(b) {
		return
	}
	if sum := le.Uint16(b[c.offset:]); !c.omitted(sum) {
		le.PutUint16(b[c.offset:], c.encode(adjust(sum, delta)))
	}
}

// translateICMP takes the growth of the addresses' sum, which only ICMPv6's checksum covers.
func translateICMP(message []byte, to *Tuple, addrDelta uint64) {
	var delta uint64
	if to.IPv6() {
		delta = addrDelta
	}
	if _, echo := echoPorts(message, to.IPv6()); echo {
		id := uint16(to.Meta | to.Meta>>16) // one port is the id, and the other is zero
		delta = add(delta, uint64(^le.Uint16(message[echoID:]))+uint64(id))
		le.PutUint16(message[echoID:], id)
	}
	le.PutUint16(message[icmpChecksum:], adjust(le.Uint16(message[icmpChecksum:]), delta))
}

// hops returns the offset of the TTL or the hop limit.
func (p *Packet) hops() int {
	if p.Tuple.IPv6() {
		return ipv6HopLimit
	}
	return ipv4TTL
}

// HasHopLeft reports whether a router may forward p.
func (p *Packet) HasHopLeft() bool { return p.Frame[p.hops()] > 1 }

// CountHop lowers the TTL or the hop limit of any IP packet.
// If p has no hop left, it does nothing and returns false.
func (p *Packet) CountHop() bool {
	if !p.HasHopLeft() {
		return false
	}
	b := p.Frame
	b[p.hops()]--
	if !p.Tuple.IPv6() {
		le.PutUint16(b[ipv4Checksum:], adjust(le.Uint16(b[ipv4Checksum:]), oneHopLess))
	}
	return true
}
