package packet

import "cmp"

// A Quote is the start of the packet that an Error is about.
type Quote struct {
	// Tuple is that of a TCP or UDP packet, as it was sent.
	Tuple Tuple
	// Tunnel, unless zero, is the outer tuple in which it was sent.
	Tunnel Tuple

	header
}

// Quote returns false unless an Error is intact, and quotes a TCP or UDP packet that its own receiver sent.
func (p *Packet) Quote() (q Quote, ok bool) {
	b := p.Frame[:p.end]
	q.header, q.Tuple, ok = readHeader(b, int(p.l4)+udpLen)
	if !ok || q.Tuple.IPv6() != p.Tuple.IPv6() || !q.Tuple.Src().SameAddr(p.Tuple.Dst()) || !p.intact(p.icmpPseudoHeaderSum()) {
		return q, false
	}
	if inner := q.l4; q.protocol == IPIP || q.protocol == IPv6 || q.protocol == GRE {
		if q.protocol == GRE {
			inner += greLen
		}
		q.Tunnel = q.Tuple
		q.header, q.Tuple, ok = readHeader(b, inner)
	}
	return q, ok && (q.protocol == TCP || q.protocol == UDP)
}

// TranslateError is Translate for an Error, which travels against the packet that it quotes: that
// becomes one with the tuple sent. Where the flow hides its far end, the error's sender is hidden too.
func (p *Packet) TranslateError(q *Quote, sent *Tuple) bool {
	b, hops := p.Frame[:p.end], ipv4TTL
	if p.Tuple.IPv6() {
		hops = ipv6HopLimit
	}
	if b[hops] <= 1 {
		return false
	}
	b[hops]--

	var quoted Tuple
	quoted.Set(sent.Src(), sent.Dst()) // with its unused words zero
	delta := add(^q.Tuple.addrSum(), quoted.addrSum())
	if quoted.putAddrs(b[q.ip:]); !quoted.IPv6() {
		field := b[q.ip+ipv4Checksum-EthernetLen:]
		le.PutUint16(field, adjust(le.Uint16(field), delta))
	}
	le.PutUint32(b[q.l4:], uint32(quoted.Meta))
	delta = add(delta, uint64(^uint32(q.Tuple.Meta))+uint64(uint32(quoted.Meta)))
	if field := b[q.l4+udpChecksum:]; q.protocol == UDP && le.Uint16(field) != 0 {
		le.PutUint16(field, cmp.Or(adjust(le.Uint16(field), delta), 0xffff))
	} else if at := q.l4 + tcpChecksum; q.protocol == TCP && at+2 <= len(b) {
		le.PutUint16(b[at:], adjust(le.Uint16(b[at:]), delta))
	}

	from, protocol := quoted.Dst(), p.Tuple.Protocol()
	if from.SameAddr(q.Tuple.Dst()) {
		from = p.Tuple.Src()
	}
	p.Tuple.Set(from, quoted.Src())
	p.Tuple.setProtocol(protocol)
	if p.Tuple.putAddrs(b[EthernetLen:]); !p.Tuple.IPv6() {
		setHeaderChecksum(b[EthernetLen:p.l4])
	}
	p.setICMPChecksum()
	return true
}

// MTU returns the size that an Error asks for, or zero if it is about something else.
func (p *Packet) MTU() int {
	switch message := p.Frame[p.l4:p.end]; {
	case p.Tuple.IPv6() && message[0] == tooBig6:
		return int(min(be.Uint32(message[4:]), 1<<16-1))
	case !p.Tuple.IPv6() && message[0] == unreachable4 && message[1] == tooBigCode4:
		return int(be.Uint16(message[6:]))
	}
	return 0
}

// AnswerQuoted is AnswerError for the packet that an Error quotes from inside a tunnel.
func (p *Packet) AnswerQuoted(q *Quote, c Complaint) bool {
	p.Tuple = q.Tuple
	return p.complain(c, p.Frame[q.ip:p.end])
}
