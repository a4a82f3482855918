package packet

import "iter"

// parseLater is the rest of Parse for a fragment that is not the first.
func (p *Packet) parseLater(l4, end int, protocol uint8) Kind {
	if end > len(p.Frame) || l4 >= end {
		return Malformed
	}
	p.Part = Later
	p.l4, p.end = uint16(l4), uint16(end)
	if be.Uint16(p.Frame[etherType:]) == etherIPv6 {
		p.Tuple.Meta = metaIPv6
	}
	p.Tuple.setProtocol(protocol)
	switch piece := p.Piece(); {
	case !carriable(protocol, p.Tuple.IPv6()) && protocol != destination:
		p.Tuple.Meta = 0
		return Unsupported
	case p.Tuple.HasHandshake() && piece.Offset < int(traits[protocol].headerLen):
		return Malformed // it would overwrite the flags that were judged (RFC 1858)
	}
	return Fragment
}

// A Piece is the place of a Fragment in its datagram.
type Piece struct {
	// Datagram is the same for all its fragments: their addresses, protocol and id.
	Datagram    Tuple
	Offset, Len int
	Last        bool
}

// Piece returns that of a Fragment.
func (p *Packet) Piece() Piece {
	b := p.Frame
	datagram := p.Tuple
	if p.Tuple.IPv6() {
		h := b[p.fragment:p.end]
		field := be.Uint16(h[2:])
		datagram.Meta = metaIPv6 | uint64(le.Uint32(h[4:]))
		return Piece{datagram, int(field &^ 7), len(h) - fragmentLen, field&1 == 0}
	}
	field := be.Uint16(b[ipv4Fragment:])
	datagram.Meta = uint64(p.Tuple.Protocol())<<protocolShift | uint64(le.Uint16(b[ipv4ID:]))
	return Piece{datagram, int(field&offsetMask) * 8, int(p.end - p.l4), field&moreFragments == 0}
}

// SetID renames the datagram of a Fragment, or of any IPv4 packet. IPv4 takes the low 16 bits.
func (p *Packet) SetID(id uint32) {
	if p.Tuple.IPv6() {
		be.PutUint32(p.Frame[p.fragment+4:], id)
		return
	}
	b := p.Frame
	before := le.Uint16(b[ipv4ID:])
	be.PutUint16(b[ipv4ID:], uint16(id))
	delta := uint64(^before) + uint64(le.Uint16(b[ipv4ID:]))
	le.PutUint16(b[ipv4Checksum:], adjust(le.Uint16(b[ipv4Checksum:]), delta))
}

// CanFragment reports whether a router may cut p into fragments of at most mtu bytes.
func (p *Packet) CanFragment(mtu int) bool {
	if p.Tuple.IPv6() {
		return false
	}
	field := be.Uint16(p.Frame[ipv4Fragment:])
	offsetsFit := int(field&offsetMask)*8+p.Len() < 1<<16
	payloadFits := mtu >= int(p.l4)-EthernetLen+8
	return field&dontFragment == 0 && offsetsFit && payloadFits && p.headerIntact()
}

// Fragments builds those of a packet that CanFragment in piece, one after the other. Each may be encapsulated.
func (p *Packet) Fragments(mtu int, piece *Packet) iter.Seq[*Packet] {
	return func(yield func(*Packet) bool) {
		headers, payload := p.Frame[:p.l4], p.Frame[p.l4:p.end]
		most := (mtu + EthernetLen - len(headers)) &^ 7
		for offset := 0; offset < len(payload); offset += most {
			end := min(offset+most, len(payload))
			piece.Frame = append(append(piece.Buffer[Headroom:Headroom], headers...), payload[offset:end]...)
			piece.Tuple = p.Tuple
			piece.l4, piece.end = p.l4, uint16(len(piece.Frame))
			piece.makeFragment(offset, end < len(payload))
			if !yield(piece) {
				return
			}
		}
	}
}

// makeFragment adapts the copy of an IPv4 header to the part of its payload that begins at offset.
func (p *Packet) makeFragment(offset int, more bool) {
	b := p.Frame
	field := be.Uint16(b[ipv4Fragment:]) + uint16(offset/8)
	if more {
		field |= moreFragments
	}
	be.PutUint16(b[ipv4Fragment:], field)
	be.PutUint16(b[ipv4Length:], uint16(p.Len()))
	if offset > 0 {
		blankUncopied(b[EthernetLen+ipv4Len : p.l4])
	}
	setHeaderChecksum(b[EthernetLen:p.l4])
}

// blankUncopied overwrites the IPv4 options that belong only in a first fragment (RFC 791).
func blankUncopied(options []byte) {
	const end, blank, copied = 0, 1, 0x80
	for len(options) >= 2 && options[0] != end {
		n := 1
		if options[0] != blank {
			n = min(max(int(options[1]), 2), len(options))
		}
		if options[0]&copied == 0 {
			for i := range n {
				options[i] = blank
			}
		}
		options = options[n:]
	}
}
