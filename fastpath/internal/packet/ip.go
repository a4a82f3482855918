package packet

import "math/bits"

// IPv6's extension headers.
const (
	hopByHop       = 0
	routing        = 43
	fragmentHeader = 44
	destination    = 60

	fragmentLen   = 8
	maxExtensions = 6 // as in bpf/parse.h
)

func isExtension(protocol uint8) bool {
	return protocol == hopByHop || protocol == routing || protocol == fragmentHeader || protocol == destination
}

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
		if !isExtension(h.protocol) || h.part == Later {
			break
		}
		if h.l4+fragmentLen > len(b) { // no extension is shorter
			return h, false
		}
		extension := b[h.l4:]
		length := 8 + int(extension[1])*8
		switch h.protocol {
		case routing:
			if segmentsLeft := extension[3]; segmentsLeft != 0 { // the packet is still on its way elsewhere
				return h, true
			}
		case fragmentHeader:
			if h.fragment != 0 {
				return h, false
			}
			h.fragment = h.l4
			h.part = partOf6(be.Uint16(extension[2:]))
			length = fragmentLen
		}
		h.protocol = extension[0]
		h.l4 += length
	}
	return h, true
}

// partOf6 reads the offset and the "more" flag of IPv6's fragment header.
func partOf6(field uint16) Part {
	switch {
	case field>>3 != 0:
		return Later
	case field&1 != 0:
		return First
	}
	return Whole
}

// startsIPv4 reports whether the first byte of a header has version 4, and a length of at least five words.
func startsIPv4(first byte) bool { return first >= 0x45 && first <= 0x4f }

// readHeader reads a packet of either family that may be cut short, but has eight bytes of its payload.
func readHeader(b []byte, ip int) (h header, t Tuple, ok bool) {
	switch rest := b[min(ip, len(b)):]; {
	case len(rest) >= ipv4Len && startsIPv4(rest[0]):
		ok = true
		h = header{ip: ip, l4: ip + int(rest[0]&0xf)*4, protocol: rest[ipv4Protocol-EthernetLen]}
		if be.Uint16(rest[ipv4Fragment-EthernetLen:])&offsetMask != 0 {
			h.part = Later
		}
		t.Addrs[0] = le.Uint64(rest[ipv4Addrs-EthernetLen:])
	case len(rest) >= ipv6Len && rest[0]>>4 == 6:
		h, ok = skipExtensions(b, ip)
		t.setAddrs6((*[32]byte)(rest[ipv6Addrs-EthernetLen:]))
		t.Meta = metaIPv6
	}
	if !ok || h.part == Later || h.l4+minQuotedPayload > len(b) {
		return h, t, false
	}
	t.setProtocol(h.protocol)
	if t.HasPorts() {
		t.Meta |= uint64(le.Uint32(b[h.l4:]))
	} else if t.IsICMP() {
		ports, _ := echoPorts(b[h.l4:], t.IPv6())
		t.Meta |= ports
	}
	return h, t, true
}

// setAddrs4 takes both addresses of an IPv4 header as one word.
func (t *Tuple) setAddrs4(addrs uint64) {
	t.Addrs[0], t.Addrs[1], t.Addrs[2], t.Addrs[3] = addrs, 0, 0, 0
}

func (t *Tuple) setAddrs6(addrs *[32]byte) {
	t.Addrs[0], t.Addrs[1] = le.Uint64(addrs[0:]), le.Uint64(addrs[8:])
	t.Addrs[2], t.Addrs[3] = le.Uint64(addrs[16:]), le.Uint64(addrs[24:])
}

func (t *Tuple) headerLen() int {
	if t.IPv6() {
		return ipv6Len
	}
	return ipv4Len
}

// LeastMTU is the lowest that a host believes of a path in t's family.
func (t *Tuple) LeastMTU() int {
	if t.IPv6() {
		return 1280
	}
	return 552 // Linux's min_pmtu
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

// ipFields are the fields of a new IP header that no Tuple has.
type ipFields struct {
	class     uint8
	id, flags uint16 // of IPv4
	label     uint32 // of IPv6
}

const initialTTL = 64

// writeHeader gives p.Frame the EtherType and the IP header of a packet that fills it.
func (p *Packet) writeHeader(t *Tuple, f ipFields) {
	b := p.Frame
	t.putAddrs(b[EthernetLen:])
	if t.IPv6() {
		be.PutUint16(b[etherType:], etherIPv6)
		be.PutUint32(b[EthernetLen:], 6<<28|uint32(f.class)<<20|f.label&labelMask)
		be.PutUint16(b[ipv6Length:], uint16(len(b)-EthernetLen-ipv6Len))
		b[ipv6Next] = t.Protocol()
		b[ipv6HopLimit] = initialTTL
		return
	}
	be.PutUint16(b[etherType:], etherIPv4)
	// The words are summed as they are made: loading what was just stored in other widths would stall.
	length := uint64(len(b) - EthernetLen)
	first := bits.ReverseBytes64(0x45<<56 | uint64(f.class)<<48 | length<<32 | uint64(f.id)<<16 | uint64(f.flags))
	second := initialTTL | uint64(t.Protocol())<<8
	checksum := ^fold(add(add(first, second), t.Addrs[0]))
	le.PutUint64(b[EthernetLen:], first)
	le.PutUint32(b[ipv4TTL:], uint32(second)|uint32(checksum)<<16)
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
