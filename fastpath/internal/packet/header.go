package packet

import "math/bits"

// IPv6's extension headers.
const (
	hopByHop       = 0
	routing        = 43
	fragmentHeader = 44
	destination    = 60

	fragmentLen   = 8
	maxExtensions = 6 // as in bpf/headers.h
)

// A header is what stands before an IP packet's payload. Its offsets count from the start of the frame.
type header struct {
	ip, l4   int
	fragment int
	protocol uint8
	part     Part
}

// skipExtensions stops at a header that it cannot pass, which then counts as the protocol.
func skipExtensions(b []byte, ip int) (h header, ok bool) {
	h = header{ip: ip, l4: ip + ipv6Len, protocol: b[ip+ipv6Next-EthernetLen]}
	for range maxExtensions {
		if h.protocol != hopByHop && h.protocol != routing && h.protocol != fragmentHeader && h.protocol != destination || h.part == Later {
			break
		}
		if h.l4+fragmentLen > len(b) {
			return h, false
		}
		next, length := b[h.l4], 8+int(b[h.l4+1])*8
		switch field := be.Uint16(b[h.l4+2:]); {
		case h.protocol == routing && b[h.l4+3] != 0: // it is still on its way elsewhere
			return h, true
		case h.protocol != fragmentHeader:
		case h.fragment != 0:
			return h, false
		case field>>3 != 0:
			h.fragment, h.part, length = h.l4, Later, fragmentLen
		case field&1 != 0:
			h.fragment, h.part, length = h.l4, First, fragmentLen
		default:
			h.fragment, length = h.l4, fragmentLen
		}
		h.protocol, h.l4 = next, h.l4+length
	}
	return h, true
}

// readHeader reads a packet of either family that may be cut short, but has eight bytes of its payload.
func readHeader(b []byte, ip int) (h header, t Tuple, ok bool) {
	switch rest := b[min(ip, len(b)):]; {
	case len(rest) >= ipv4Len && rest[0]-0x45 <= 0x4f-0x45:
		h, ok = header{ip: ip, l4: ip + int(rest[0]&0xf)*4, protocol: rest[ipv4Protocol-EthernetLen]}, true
		if be.Uint16(rest[ipv4Fragment-EthernetLen:])&offsetMask != 0 {
			h.part = Later
		}
		t.Addrs[0] = le.Uint64(rest[ipv4Addrs-EthernetLen:])
	case len(rest) >= ipv6Len && rest[0]>>4 == 6:
		h, ok = skipExtensions(b, ip)
		for i := range t.Addrs {
			t.Addrs[i] = le.Uint64(rest[ipv6Addrs-EthernetLen+8*i:])
		}
		t.Meta = metaIPv6
	}
	if !ok || h.part == Later || h.l4+udpLen > len(b) {
		return h, t, false
	}
	if t.setProtocol(h.protocol); t.HasPorts() {
		t.Meta |= uint64(le.Uint32(b[h.l4:]))
	} else if t.IsICMP() {
		ports, _ := echoPorts(b[h.l4:], t.IPv6())
		t.Meta |= ports
	}
	return h, t, true
}

func (t *Tuple) headerLen() int {
	if t.IPv6() {
		return ipv6Len
	}
	return ipv4Len
}

// putAddrs writes t's addresses into an IP header of its family.
func (t *Tuple) putAddrs(ip []byte) {
	if !t.IPv6() {
		le.PutUint64(ip[ipv4Addrs-EthernetLen:], t.Addrs[0])
		return
	}
	for i, word := range &t.Addrs {
		le.PutUint64(ip[ipv6Addrs-EthernetLen+8*i:], word)
	}
}

// An envelope holds the fields of a new IP header that no Tuple has.
type envelope struct {
	class     uint8
	id, flags uint16 // of IPv4
	label     uint32 // of IPv6
}

const ownHops = 64

// writeHeader gives p.Frame the EtherType and the IP header of a packet that fills it.
func (p *Packet) writeHeader(t *Tuple, e envelope) {
	b := p.Frame
	t.putAddrs(b[EthernetLen:])
	if t.IPv6() {
		be.PutUint16(b[etherType:], etherIPv6)
		be.PutUint32(b[EthernetLen:], 6<<28|uint32(e.class)<<20|e.label&labelMask)
		be.PutUint16(b[ipv6Length:], uint16(len(b)-EthernetLen-ipv6Len))
		b[ipv6Next], b[ipv6HopLimit] = t.Protocol(), ownHops
		return
	}
	be.PutUint16(b[etherType:], etherIPv4)
	// Summed as they are made: loading what was just stored in other widths would stall.
	first := uint64(0x45)<<56 | uint64(e.class)<<48 | uint64(len(b)-EthernetLen)<<32 | uint64(e.id)<<16 | uint64(e.flags)
	first, second := bits.ReverseBytes64(first), uint64(ownHops)|uint64(t.Protocol())<<8
	le.PutUint64(b[EthernetLen:], first)
	le.PutUint32(b[ipv4TTL:], uint32(second)|uint32(^fold(add(add(first, second), t.Addrs[0])))<<16)
}

const labelMask = 1<<20 - 1

// Marked reports whether p has mark as its IPv4 id or its IPv6 flow label, and at most so many hops left.
func (p *Packet) Marked(mark uint16, hops uint8) bool {
	b := p.Frame
	if p.Tuple.IPv6() {
		return b[ipv6HopLimit] <= hops && be.Uint32(b[EthernetLen:])&labelMask == uint32(mark)
	}
	return b[ipv4TTL] <= hops && be.Uint16(b[ipv4ID:]) == mark
}

// grow adds n bytes to the front of the frame.
func (p *Packet) grow(n int) {
	start := cap(p.Buffer) - cap(p.Frame)
	p.Frame = p.Buffer[start-n : start+len(p.Frame)]
}
