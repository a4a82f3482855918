package packet

// ParseUsual is Parse for whole TCP and UDP packets with plain IP headers, and returns false for all else.
// Nearly every packet comes here. Its offsets are fixed and it makes no call, so it needs no stack frame.
func (p *Packet) ParseUsual(mac MAC) bool {
	const (
		payload4 = EthernetLen + ipv4Len
		payload6 = EthernetLen + ipv6Len
		least4   = payload4 + udpLen
		least6   = payload6 + udpLen
	)
	b := p.Frame
	if len(b) < least4 || MAC(le.Uint64(b)&macMask) != mac {
		return false
	}
	var (
		l4, end  int
		protocol uint8
		meta     uint64
	)
	start := be.Uint32(b[etherType:]) // the EtherType, the IP version, and IPv4's header length
	switch {
	case start>>8 == etherIPv4<<8|0x45 && be.Uint16(b[ipv4Fragment:])&(moreFragments|offsetMask) == 0:
		h := (*[least4]byte)(b)
		l4 = payload4
		end = EthernetLen + int(be.Uint16(h[ipv4Length:]))
		protocol = h[ipv4Protocol]
		meta = uint64(le.Uint32(h[payload4:]))
		p.Tuple.setAddrs4(le.Uint64(h[ipv4Addrs:]))
	case start>>12 == etherIPv6<<4|6 && len(b) >= least6:
		h := (*[least6]byte)(b)
		l4 = payload6
		end = payload6 + int(be.Uint16(h[ipv6Length:]))
		protocol = h[ipv6Next]
		meta = metaIPv6 | uint64(le.Uint32(h[payload6:]))
		p.Tuple.setAddrs6((*[32]byte)(h[ipv6Addrs:]))
	default:
		return false
	}
	if end > len(b) {
		return false
	}
	p.Tuple.Meta = meta | uint64(protocol)<<protocolShift
	p.Flags = 0
	p.Part = Whole
	p.l4, p.end = uint16(l4), uint16(end)
	if protocol == UDP {
		return l4+udpLen <= end
	}
	if protocol != TCP || l4+tcpLen > end {
		return false
	}
	h := (*[tcpLen]byte)(b[l4 : l4+tcpLen])
	length := int(h[tcpOffset]>>4) * 4
	data := end - l4 - length
	p.Flags = Flags(h[tcpFlags])
	p.Numbers = numbersOf(h, data)
	return length >= tcpLen && data >= 0
}
