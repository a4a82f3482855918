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
	b := p.Frame
	inner, e := be.Uint16(b[etherType:]), envelope{class: b[ipv4Class], id: id, flags: be.Uint16(b[ipv4Fragment:]) & dontFragment, label: label}
	if inner == etherIPv6 {
		e.class, e.flags = uint8(be.Uint16(b[EthernetLen:])>>4), dontFragment
	}
	// Not every far end hands a congestion mark on, so none is invited (RFC 6040, 4.1).
	e.class &^= ecnMask

	p.Frame = b[:p.end]
	p.grow(outer.Overhead())
	p.writeHeader(outer, e)
	if outer.Protocol() == GRE {
		be.PutUint32(p.Frame[EthernetLen+outer.headerLen():], uint32(inner))
	}
}
