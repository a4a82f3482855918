package packet

const (
	tagLen    = 4
	etherVLAN = 0x8100
)

// Untag removes the frame's VLAN tag and returns its id, or zero if it has none. It comes before Parse.
func (p *Packet) Untag() (vlan uint16) {
	b := p.Frame
	if len(b) < EthernetLen+tagLen || be.Uint16(b[etherType:]) != etherVLAN {
		return 0
	}
	vlan = be.Uint16(b[EthernetLen:]) & 0xfff
	copy(b[tagLen:], b[:etherType])
	p.Frame = b[tagLen:]
	return vlan
}

// Tag gives the frame a VLAN tag. No other method may follow.
func (p *Packet) Tag(vlan uint16) {
	p.grow(tagLen)
	copy(p.Frame, p.Frame[tagLen:][:etherType])
	be.PutUint32(p.Frame[etherType:], etherVLAN<<16|uint32(vlan))
}
