package packet

const (
	answerHops   = 64
	dontFragment = 0x4000

	// An ICMP error quotes enough to hold the longest headers, and little else.
	maxQuote = 128
)

// AnswerEcho turns an Echo into its reply. It returns false for a corrupt one.
func (p *Packet) AnswerEcho() bool {
	message := p.Frame[p.l4:p.end]
	replyType, pseudoHeader := uint8(echoReply4), uint64(0)
	if p.Tuple.IPv6() {
		replyType, pseudoHeader = echoReply6, p.pseudoHeaderSum()
	}
	if !p.intact(pseudoHeader) {
		return false
	}
	message[0] = replyType
	le.PutUint16(message[icmpChecksum:], 0)
	le.PutUint16(message[icmpChecksum:], ^fold(addBytes(pseudoHeader, message)))
	p.turnAround(message)
	return true
}

// AnswerReset turns a TCP segment into the reset that a closed port would send (RFC 9293, 3.10.7.1).
func (p *Packet) AnswerReset() {
	var reset [tcpLen]byte
	le.PutUint16(reset[:], uint16(p.Tuple.Meta>>16))
	le.PutUint16(reset[2:], uint16(p.Tuple.Meta))
	reset[tcpOffset] = tcpLen / 4 << 4
	if next, ack := p.Sequence(); p.Flags&ACK != 0 {
		be.PutUint32(reset[tcpSeq:], ack)
		reset[tcpFlags] = byte(RST)
	} else {
		be.PutUint32(reset[tcpAck:], next)
		reset[tcpFlags] = byte(RST | ACK)
	}
	p.turnAround(reset[:])
	le.PutUint16(p.Frame[p.l4+tcpChecksum:], ^fold(addBytes(p.pseudoHeaderSum(), reset[:])))
}

// AnswerUnreachable turns a datagram into the ICMP error that a closed port would
// send. It returns false if the frame's capacity has no room for that.
func (p *Packet) AnswerUnreachable() bool {
	buffer, protocol, l4 := [udpLen + maxQuote]byte{unreachable4, closedPort4}, uint64(ICMP), EthernetLen+ipv4Len
	if p.Tuple.IPv6() {
		buffer[0], buffer[1], protocol, l4 = unreachable6, closedPort6, ICMPv6, EthernetLen+ipv6Len
	}
	message := buffer[:udpLen+copy(buffer[udpLen:], p.Frame[EthernetLen:p.end])]
	if l4+len(message) > cap(p.Frame) {
		return false
	}
	p.Frame, p.Tuple.Meta = p.Frame[:cap(p.Frame)], p.Tuple.Meta&metaIPv6|protocol<<protocolShift
	p.turnAround(message)
	var pseudoHeader uint64
	if p.Tuple.IPv6() {
		p.Frame[ipv6Next], pseudoHeader = ICMPv6, p.pseudoHeaderSum()
	}
	le.PutUint16(p.Frame[l4+icmpChecksum:], ^fold(addBytes(pseudoHeader, message)))
	return true
}

// Intact verifies p's checksums. An IPv4 datagram may go without one.
func (p *Packet) Intact() bool {
	if p.Tuple.Protocol() == UDP && !p.Tuple.IPv6() && le.Uint16(p.Frame[p.l4+udpChecksum:]) == 0 {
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

// turnAround addresses p to its sender, with a fresh IP header and a payload for which p.Frame has room.
func (p *Packet) turnAround(payload []byte) {
	p.SetMACs(MAC(le.Uint64(p.Frame)&macMask), p.SrcMAC())
	p.Tuple.Set(p.Tuple.Dst(), p.Tuple.Src())
	b := p.Frame
	if p.Tuple.IPv6() {
		be.PutUint32(b[EthernetLen:], 6<<28)
		be.PutUint16(b[ipv6Length:], uint16(len(payload)))
		b[ipv6HopLimit] = answerHops
		for i, word := range p.Tuple.Addrs {
			le.PutUint64(b[ipv6Addrs+8*i:], word)
		}
	} else {
		p.l4 = EthernetLen + ipv4Len
		header := b[EthernetLen:p.l4]
		clear(header)
		header[0] = 0x45
		be.PutUint16(b[ipv4Length:], uint16(ipv4Len+len(payload)))
		be.PutUint16(b[ipv4Fragment:], dontFragment)
		b[ipv4TTL], b[ipv4Protocol] = answerHops, p.Tuple.Protocol()
		le.PutUint64(b[ipv4Addrs:], p.Tuple.Addrs[0])
		le.PutUint16(b[ipv4Checksum:], ^fold(addBytes(0, header)))
	}
	p.end = p.l4 + uint16(copy(b[p.l4:], payload))
	p.Frame = b[:p.end]
}
