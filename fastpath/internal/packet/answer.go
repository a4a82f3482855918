package packet

// An ICMP error quotes enough to hold the longest usual headers, and little else.
const maxQuote = 128

// AnswerEcho turns an Echo into its reply. It returns false for a corrupt one.
func (p *Packet) AnswerEcho() bool {
	message := p.Frame[p.l4:p.end]
	if !p.intact(p.icmpPseudoHeaderSum()) {
		return false
	}
	if message[0] = echoReply4; p.Tuple.IPv6() {
		message[0] = echoReply6
	}
	p.turnAround(message)
	p.setICMPChecksum()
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

// Compose makes p.Frame, within p.Buffer, the first packet of a TCP or UDP flow.
func (p *Packet) Compose(t *Tuple, src, dst MAC) {
	var header [tcpLen]byte
	le.PutUint32(header[:], uint32(t.Meta))
	at := tcpChecksum
	if t.Protocol() == TCP {
		header[tcpOffset], header[tcpFlags] = tcpLen/4<<4, byte(SYN)
	} else {
		at = udpChecksum
		be.PutUint16(header[udpChecksum-2:], tcpLen)
	}
	p.Frame, p.Tuple = p.Buffer[Headroom:], t.Reversed()
	p.SetMACs(dst, src)
	p.turnAround(header[:])
	le.PutUint16(p.Frame[int(p.l4)+at:], ^fold(addBytes(p.pseudoHeaderSum(), header[:])))
}

// A ICMPError is the first eight bytes of an ICMP error, for IPv4 and for IPv6.
type ICMPError [2][udpLen]byte

// The complaints that name nothing.
var (
	ClosedPort   = ICMPError{{unreachable4, 3}, {unreachable6, 4}}
	TimeExceeded = ICMPError{{exceeded4}, {exceeded6}}
)

// TooBig asks for packets of at most mtu bytes.
func TooBig(mtu int) ICMPError {
	hi, lo := byte(mtu>>8), byte(mtu)
	return ICMPError{{unreachable4, tooBigCode4, 6: hi, lo}, {tooBig6, 6: hi, lo}}
}

// AnswerError turns p into an ICMP error from its receiver. It returns false if the frame's capacity has no room for that.
func (p *Packet) AnswerError(c ICMPError) bool { return p.complain(c, p.Frame[EthernetLen:p.end]) }

// complain answers the sender of p.Tuple.
func (p *Packet) complain(c ICMPError, quote []byte) bool {
	var buffer [udpLen + maxQuote]byte
	if copy(buffer[:], c[0][:]); p.Tuple.IPv6() {
		copy(buffer[:], c[1][:])
	}
	message := buffer[:udpLen+copy(buffer[udpLen:], quote)]
	if EthernetLen+p.Tuple.headerLen()+len(message) > cap(p.Frame) {
		return false
	}
	p.Tuple.setProtocol(icmpOf(p.Tuple.IPv6()))
	p.turnAround(message)
	p.setICMPChecksum()
	return true
}

func (p *Packet) icmpPseudoHeaderSum() uint64 {
	if !p.Tuple.IPv6() {
		return 0
	}
	return p.pseudoHeaderSum()
}

func (p *Packet) setICMPChecksum() {
	message := p.Frame[p.l4:p.end]
	le.PutUint16(message[icmpChecksum:], 0)
	le.PutUint16(message[icmpChecksum:], ^fold(addBytes(p.icmpPseudoHeaderSum(), message)))
}

// Intact verifies p's checksums. An IPv4 datagram may go without one. No fragment passes.
func (p *Packet) Intact() bool {
	if p.Part != Whole {
		return false
	}
	if p.Tuple.IsICMP() {
		return p.intact(p.icmpPseudoHeaderSum())
	}
	if !p.Tuple.HasPorts() || p.Tuple.Protocol() == UDP && !p.Tuple.IPv6() && le.Uint16(p.Frame[p.l4+udpChecksum:]) == 0 {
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

// turnAround addresses p to its sender, with a fresh IP header and a payload for which the frame's capacity has room.
func (p *Packet) turnAround(payload []byte) {
	p.SetMACs(p.DstMAC(), p.SrcMAC())
	p.Tuple, p.Part = p.Tuple.Reversed(), Whole
	p.l4 = uint16(EthernetLen + p.Tuple.headerLen())
	p.end = p.l4 + uint16(len(payload))
	p.Frame = p.Frame[:p.end]
	copy(p.Frame[p.l4:], payload)
	p.writeHeader(&p.Tuple, envelope{flags: dontFragment})
}
