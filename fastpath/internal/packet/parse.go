package packet

// Header lengths, and offsets from the start of a frame.
const (
	EthernetLen = 14
	ipv4Len     = 20
	ipv6Len     = 40
	tcpLen      = 20
	udpLen      = 8 // also of an ICMP echo header

	etherType    = 12
	ipv4Length   = EthernetLen + 2
	ipv4Class    = EthernetLen + 1
	ipv4ID       = EthernetLen + 4
	ipv4Fragment = EthernetLen + 6
	ipv4TTL      = EthernetLen + 8
	ipv4Protocol = EthernetLen + 9
	ipv4Checksum = EthernetLen + 10
	ipv4Addrs    = EthernetLen + 12
	ipv6Length   = EthernetLen + 4
	ipv6Next     = EthernetLen + 6
	ipv6HopLimit = EthernetLen + 7
	ipv6Addrs    = EthernetLen + 8
)

// Offsets from the start of the transport header.
const (
	tcpSeq       = 4
	tcpAck       = 8
	tcpOffset    = 12
	tcpFlags     = 13
	tcpChecksum  = 16
	udpChecksum  = 6
	icmpChecksum = 2
)

const (
	etherIPv4 = 0x0800
	etherIPv6 = 0x86dd

	dontFragment  = 0x4000
	moreFragments = 0x2000
	offsetMask    = 0x1fff

	echoRequest4 = 8
	echoReply4   = 0
	echoRequest6 = 128
	echoReply6   = 129

	unreachable4, tooBigCode4, exceeded4, problem4 = 3, 4, 11, 12
	unreachable6, tooBig6, exceeded6, problem6     = 1, 2, 3, 4
)

// Flags are a TCP segment's control bits. Other packets have none.
type Flags uint8

// The flags that matter to a flow's state.
const (
	FIN Flags = 0x01
	SYN Flags = 0x02
	RST Flags = 0x04
	ACK Flags = 0x10
)

// Opens reports whether f asks for a new connection.
func (f Flags) Opens() bool { return f&(SYN|ACK|RST|FIN) == SYN }

// Kind is what Parse found.
type Kind uint8

// The kinds of frame.
const (
	Transport   Kind = iota // TCP or UDP
	Echo                    // a ping
	Error                   // an ICMP error
	Malformed               // shorter than its headers say, or inconsistent
	Fragment                // part of a Transport, an Echo or an Other
	OtherHost               // addressed to another MAC
	Unsupported             // not IP, or with headers that cannot be passed
	Other                   // any other protocol, or the reply to a ping
)

// Carriable reports whether a flow could begin with such a frame.
func (k Kind) Carriable() bool { return 1<<k&(1<<Transport|1<<Echo|1<<Fragment|1<<Other) != 0 }

// Part says how much of a datagram a packet holds.
type Part uint8

// The parts. Only a Later one lacks the transport header.
const (
	Whole Part = iota
	First
	Later
)

// A Packet is a frame, and what Parse learned of it.
type Packet struct {
	Frame []byte
	Tuple Tuple // has ports only if the frame has a TCP, UDP or echo header
	Flags Flags
	Part  Part

	l4, end  uint16 // of the transport header, and of the IP packet: a frame may be padded
	fragment uint16 // of IPv6's fragment header

	// Buffer is the memory in which Frame may grow. It begins at least Headroom before Frame, and their capacities end together.
	Buffer []byte
}

// Headroom is the most that a frame grows at its front.
const Headroom = ipv6Len + greLen + tagLen

// Parse reads p.Frame, which has no VLAN tag, and reached the interface with the
// address mac. The other methods need a Kind that is Carriable, except
// where they name another. After any other, p.Tuple is not that of a flow.
func (p *Packet) Parse(mac MAC) Kind {
	b := p.Frame
	p.Tuple.Meta, p.Flags, p.Part = 0, 0, Whole
	if len(b) < EthernetLen+ipv4Len {
		return Malformed
	}
	if MAC(le.Uint64(b)&macMask) != mac {
		return OtherHost
	}
	var (
		l4, end  int
		protocol uint8
		meta     uint64
		kind     = Transport
	)
	switch addrs := &p.Tuple.Addrs; be.Uint16(b[etherType:]) {
	case etherIPv4:
		if b[EthernetLen]-0x45 > 0x4f-0x45 {
			return Malformed
		}
		l4 = EthernetLen + int(b[EthernetLen]&0xf)*4
		end = EthernetLen + int(be.Uint16(b[ipv4Length:]))
		protocol = b[ipv4Protocol]
		addrs[0], addrs[1], addrs[2], addrs[3] = le.Uint64(b[ipv4Addrs:]), 0, 0, 0
		if field := be.Uint16(b[ipv4Fragment:]); field&offsetMask != 0 {
			return p.parseLater(l4, end, protocol)
		} else if field&moreFragments != 0 {
			p.Part, kind = First, Fragment
		}
	case etherIPv6:
		if len(b) < EthernetLen+ipv6Len || b[EthernetLen]>>4 != 6 {
			return Malformed
		}
		l4 = EthernetLen + ipv6Len
		end = l4 + int(be.Uint16(b[ipv6Length:]))
		protocol, meta = b[ipv6Next], metaIPv6
		a := (*[32]byte)(b[ipv6Addrs:])
		addrs[0], addrs[1], addrs[2], addrs[3] = le.Uint64(a[:]), le.Uint64(a[8:]), le.Uint64(a[16:]), le.Uint64(a[24:])
		if protocol != TCP && protocol != UDP && end <= len(b) {
			h, ok := skipExtensions(b[:end], EthernetLen)
			if !ok {
				return Malformed
			}
			l4, protocol, p.Part, p.fragment = h.l4, h.protocol, h.part, uint16(h.fragment)
			if h.part == Later {
				return p.parseLater(l4, end, protocol)
			}
			if h.part == First {
				kind = Fragment
			}
		}
	default:
		return Unsupported
	}
	if end > len(b) || l4 > end {
		return Malformed
	}
	p.l4, p.end = uint16(l4), uint16(end)
	meta |= uint64(protocol) << protocolShift

	switch protocol {
	case UDP:
		if l4+udpLen > end {
			return Malformed
		}
	case TCP:
		if l4+tcpLen > end {
			return Malformed
		}
		if n := int(b[l4+tcpOffset]>>4) * 4; n < tcpLen || l4+n > end {
			return Malformed
		}
		p.Flags = Flags(b[l4+tcpFlags])
	default:
		return p.parseOther(meta)
	}
	p.Tuple.Meta = meta | uint64(le.Uint32(b[l4:]))
	return kind
}

func icmpOf(ipv6 bool) uint8 {
	if ipv6 {
		return ICMPv6
	}
	return ICMP
}

// Len is the length of the IP packet.
func (p *Packet) Len() int { return int(p.end) - EthernetLen }

// Sequence returns the sequence number that would acknowledge all of a TCP
// segment, and the number that the segment itself acknowledges.
func (p *Packet) Sequence() (next, ack uint32) {
	segment := p.Frame[p.l4:p.end]
	next = be.Uint32(segment[tcpSeq:]) + uint32(len(segment)) - uint32(segment[tcpOffset]>>4)*4
	if p.Flags&SYN != 0 {
		next++
	}
	if p.Flags&FIN != 0 {
		next++
	}
	return next, be.Uint32(segment[tcpAck:])
}
