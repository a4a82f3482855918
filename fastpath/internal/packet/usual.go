package packet

// ParseUsual is Parse for whole TCP and UDP packets with plain IP headers, and returns false for all
// else. Its offsets are fixed and it makes no call, so it needs neither bounds checks nor a stack frame.
func (p *Packet) ParseUsual(mac MAC) bool {
	const least4, least6 = EthernetLen + ipv4Len + udpLen, EthernetLen + ipv6Len + udpLen
	b := p.Frame
	if len(b) < least4 || MAC(le.Uint64(b)&macMask) != mac {
		return false
	}
	var (
		l4, end  int
		protocol uint8
		meta     uint64
	)
	switch start, addrs := be.Uint32(b[etherType:]), &p.Tuple.Addrs; {
	case start>>8 == etherIPv4<<8|0x45 && be.Uint16(b[ipv4Fragment:])&(moreFragments|offsetMask) == 0:
		h := (*[least4]byte)(b)
		l4, end, protocol = least4-udpLen, EthernetLen+int(be.Uint16(h[ipv4Length:])), h[ipv4Protocol]
		meta = uint64(le.Uint32(h[least4-udpLen:]))
		addrs[0], addrs[1], addrs[2], addrs[3] = le.Uint64(h[ipv4Addrs:]), 0, 0, 0
	case start>>12 == etherIPv6<<4|6 && len(b) >= least6:
		h := (*[least6]byte)(b)
		l4, end, protocol = least6-udpLen, least6-udpLen+int(be.Uint16(h[ipv6Length:])), h[ipv6Next]
		meta = metaIPv6 | uint64(le.Uint32(h[least6-udpLen:]))
		addrs[0], addrs[1], addrs[2], addrs[3] = le.Uint64(h[ipv6Addrs:]), le.Uint64(h[ipv6Addrs+8:]), le.Uint64(h[ipv6Addrs+16:]), le.Uint64(h[ipv6Addrs+24:])
	default:
		return false
	}
	if end > len(b) {
		return false
	}
	p.Tuple.Meta, p.Flags, p.Part, p.l4, p.end = meta|uint64(protocol)<<protocolShift, 0, Whole, uint16(l4), uint16(end)
	if protocol == UDP {
		return l4+udpLen <= end
	}
	if protocol != TCP || l4+tcpLen > end {
		return false
	}
	length := int(b[l4+tcpOffset]>>4) * 4
	p.Flags = Flags(b[l4+tcpFlags])
	return length >= tcpLen && l4+length <= end
}
