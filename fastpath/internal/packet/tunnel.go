package packet

const (
	greLen  = 4
	ecnMask = 3
)

// Overhead is how much longer Encapsulate makes a packet.
func (t *Tuple) Overhead() int {
	if t.Protocol() == GRE {
		return t.headerLen() + greLen
	}
	return t.headerLen()
}

// Encapsulate puts p inside a packet with the tuple outer, whose protocol is GRE or the one
// for p's family. IPv4 takes an id, and IPv6 a flow label. Only SetMACs and Tag may follow.
func (p *Packet) Encapsulate(outer *Tuple, id uint16, label uint32) {
	b := (*[EthernetLen + ipv4Len]byte)(p.Frame)
	inner := be.Uint16(b[etherType:])
	fields := ipFields{id: id, label: label}
	if inner == etherIPv6 {
		fields.class = uint8(be.Uint16(b[EthernetLen:]) >> 4)
		fields.flags = dontFragment
	} else {
		fields.class = b[ipv4Class]
		fields.flags = be.Uint16(b[ipv4Fragment:]) & dontFragment
	}
	// Not every far end hands a congestion mark on, so none is invited (RFC 6040, 4.1).
	fields.class &^= ecnMask

	p.Frame = p.Frame[:p.end]
	p.grow(outer.Overhead())
	p.writeHeader(outer, fields)
	if outer.Protocol() == GRE {
		be.PutUint32(p.Frame[EthernetLen+outer.headerLen():], uint32(inner))
	}
}
