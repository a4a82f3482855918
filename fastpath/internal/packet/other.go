package packet

const echoID = 4

// IsICMP reports whether t is of its family's ICMP.
func (t *Tuple) IsICMP() bool { return t.Protocol() == icmpOf(t.IPv6()) }

// echoPorts returns the ports that stand for an ICMP message's id, and whether it is a ping or the reply to one.
func echoPorts(message []byte, ipv6 bool) (ports uint64, echo bool) {
	switch id, t := uint64(le.Uint16(message[echoID:])), message[0]; {
	case !ipv6 && t == echoRequest4, ipv6 && t == echoRequest6:
		return id, true
	case !ipv6 && t == echoReply4, ipv6 && t == echoReply6:
		return id << 16, true
	}
	return 0, false
}

// carriable is false for what may be a header that hides the real protocol.
func carriable(protocol uint8, ipv6 bool) bool {
	return protocol != hopByHop && (!ipv6 || protocol != routing && protocol != fragmentHeader && protocol != destination)
}

// parseOther is the rest of Parse for all but TCP and UDP.
func (p *Packet) parseOther(meta uint64) Kind {
	t, kind := Tuple{Meta: meta}, Other
	switch message := p.Frame[p.l4:p.end]; {
	case !carriable(t.Protocol(), t.IPv6()):
		return Unsupported
	case !t.IsICMP():
	case len(message) < udpLen:
		return Malformed
	case isError(message[0], t.IPv6()) && p.Part == Whole:
		p.Tuple.Meta = meta | 0xffffffff // which no flow of ICMP has
		return Error
	case isError(message[0], t.IPv6()):
		return Unsupported
	default:
		ports, echo := echoPorts(message, t.IPv6())
		if meta |= ports; echo && message[0] != echoReply4 && message[0] != echoReply6 {
			kind = Echo
		}
	}
	if p.Tuple.Meta = meta; p.Part == First {
		return Fragment
	}
	return kind
}

func isError(t uint8, ipv6 bool) bool {
	return !ipv6 && (t == unreachable4 || t == exceeded4 || t == problem4) || ipv6 && t >= unreachable6 && t <= problem6
}

// TranslateOther is Translate for a packet that is neither TCP nor UDP.
func (p *Packet) TranslateOther(reply *Tuple) bool {
	addresses := *p
	if addresses.Part = Later; !addresses.Translate(reply) {
		return false
	}
	if p.Part != Later {
		sent := reply.Reversed()
		translatePayload(p.Frame[p.l4:p.end], &p.Tuple, &sent)
	}
	return true
}

// translatePayload mends the start of any transport header, which may be cut short, for a new tuple.
func translatePayload(b []byte, from, to *Tuple) {
	delta, at := add(^from.addrSum(), to.addrSum()), udpChecksum
	switch protocol := from.Protocol(); {
	case len(b) < udpLen:
		return
	case from.HasPorts():
		le.PutUint32(b, uint32(to.Meta))
		if delta = add(delta, uint64(^uint32(from.Meta))+uint64(uint32(to.Meta))); protocol == TCP {
			at = tcpChecksum
		} else if le.Uint16(b[at:]) == 0 { // the sender used none
			return
		}
	case from.IsICMP():
		if at = icmpChecksum; !from.IPv6() {
			delta = 0
		}
		if _, echo := echoPorts(b, from.IPv6()); echo {
			id := uint16(to.Meta | to.Meta>>16)
			delta = add(delta, uint64(^le.Uint16(b[echoID:]))+uint64(id))
			le.PutUint16(b[echoID:], id)
		}
	case protocol != dccp && protocol != udpLite:
		return
	}
	if at+2 > len(b) {
		return
	}
	sum := adjust(le.Uint16(b[at:]), delta)
	if sum == 0 && (from.Protocol() == UDP || from.Protocol() == udpLite) {
		sum = 0xffff
	}
	le.PutUint16(b[at:], sum)
}
