package packet

// An ICMP error quotes enough to hold the longest usual headers, and little else.
const maxQuote = 128

// AnswerEcho turns an Echo into its reply. It returns false for a corrupt one.
func (p *Packet) AnswerEcho() bool {
	message := p.Frame[p.l4:p.end]
	if !p.intact(p.icmpPseudoHeaderSum()) {
		return false
	}
	_, message[0] = echoTypes(p.Tuple.IPv6())
	p.turnAround(message)
	p.setICMPChecksum()
	return true
}

// AnswerReset turns a TCP segment into the reset that a closed port would send (RFC 9293, 3.10.7.1).
func (p *Packet) AnswerReset() {
	reset := Segment{Ack: p.Segment().Next(), Flags: RST | ACK}
	if p.Flags&ACK != 0 {
		reset = Segment{Seq: p.Segment().Ack, Flags: RST}
	}
	p.SetMACs(p.DstMAC(), p.SrcMAC())
	p.AnswerSegment(reset, Options{})
}

// Compose makes p.Frame, within p.Buffer, the first packet of a flow whose protocol has ports.
func (p *Packet) Compose(t *Tuple, src, dst MAC) {
	var segment [tcpLen]byte // which holds the header of any such protocol
	le.PutUint32(segment[:], uint32(t.Meta))
	switch t.Protocol() {
	case TCP:
		segment[tcpOffset] = tcpLen / 4 << 4
		segment[tcpFlags] = byte(SYN)
	case UDP:
		be.PutUint16(segment[udpLength:], uint16(len(segment)))
	}
	// The packet is made as the answer to one that goes the other way.
	p.Frame = p.Buffer[Headroom:]
	p.Tuple = t.Reversed()
	p.SetMACs(dst, src)
	p.turnAround(segment[:])
	p.setChecksum()
}

// AnswerError turns p into an ICMP error from its receiver.
// It returns false if the frame's capacity has no room for that.
func (p *Packet) AnswerError(e ICMPError) bool { return p.answerError(e, p.Frame[EthernetLen:p.end]) }

// answerError addresses the error to the sender of p.Tuple.
func (p *Packet) answerError(e ICMPError, quote []byte) bool {
	header := e.v4
	if p.Tuple.IPv6() {
		header = e.v6
	}
	var buffer [icmpLen + maxQuote]byte
	copy(buffer[:], header[:])
	quoted := copy(buffer[icmpLen:], quote)
	message := buffer[:icmpLen+quoted]
	if EthernetLen+p.Tuple.headerLen()+len(message) > cap(p.Frame) {
		return false
	}
	p.Tuple.setProtocol(icmpOf(p.Tuple.IPv6()))
	p.turnAround(message)
	p.setICMPChecksum()
	return true
}

// turnAround addresses p to its sender, with a fresh IP header and a payload.
// The frame's capacity must have room for them.
func (p *Packet) turnAround(payload []byte) {
	p.SetMACs(p.DstMAC(), p.SrcMAC())
	p.Tuple.reverse()
	// The payload may lie in the frame, where the new header is about to be.
	l4 := EthernetLen + p.Tuple.headerLen()
	copy(p.Frame[l4:l4+len(payload)], payload)
	p.resize(len(payload))
}

// resize makes p a whole packet with p.Tuple and a fresh IP header, and room for a payload.
func (p *Packet) resize(payload int) {
	p.Part = Whole
	p.l4 = uint16(EthernetLen + p.Tuple.headerLen())
	p.end = p.l4 + uint16(payload)
	p.Frame = p.Frame[:p.end]
	p.writeHeader(&p.Tuple, ipFields{flags: dontFragment})
}
