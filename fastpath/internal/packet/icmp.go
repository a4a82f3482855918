package packet

// ICMP's types, which end in the number of their family.
const (
	echoReply4   = 0
	unreachable4 = 3
	echoRequest4 = 8
	exceeded4    = 11
	problem4     = 12

	unreachable6 = 1
	tooBig6      = 2
	exceeded6    = 3
	problem6     = 4
	echoRequest6 = 128
	echoReply6   = 129
)

// The codes of "destination unreachable".
const (
	closedPortCode4 = 3
	tooBigCode4     = 4
	closedPortCode6 = 4
)

// The length of an ICMP header, and offsets in it.
const (
	icmpLen      = 8
	icmpChecksum = 2
	echoID       = 4
)

// An ICMPError is the header of an ICMP error, in each family.
type ICMPError struct{ v4, v6 [icmpLen]byte }

// The errors that take no argument.
var (
	ClosedPort = ICMPError{
		v4: [icmpLen]byte{unreachable4, closedPortCode4},
		v6: [icmpLen]byte{unreachable6, closedPortCode6},
	}
	TimeExceeded = ICMPError{
		v4: [icmpLen]byte{exceeded4},
		v6: [icmpLen]byte{exceeded6},
	}
)

// TooBig asks for packets of at most mtu bytes.
func TooBig(mtu int) ICMPError {
	hi, lo := byte(mtu>>8), byte(mtu)
	return ICMPError{
		v4: [icmpLen]byte{unreachable4, tooBigCode4, 6: hi, lo},
		v6: [icmpLen]byte{tooBig6, 6: hi, lo},
	}
}

func isError(icmpType uint8, ipv6 bool) bool {
	if ipv6 {
		return icmpType >= unreachable6 && icmpType <= problem6
	}
	return icmpType == unreachable4 || icmpType == exceeded4 || icmpType == problem4
}

// echoTypes returns those of a ping and of its reply.
func echoTypes(ipv6 bool) (request, reply uint8) {
	if ipv6 {
		return echoRequest6, echoReply6
	}
	return echoRequest4, echoReply4
}

// echoPorts returns the ports that stand for an ICMP message's id, and whether it is a ping or the reply to one.
func echoPorts(message []byte, ipv6 bool) (ports uint64, echo bool) {
	request, reply := echoTypes(ipv6)
	id := uint64(le.Uint16(message[echoID:]))
	switch message[0] {
	case request:
		return id, true
	case reply:
		return id << 16, true
	}
	return 0, false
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
