package packet

// IP protocol numbers.
const (
	ICMP    = 1
	IPIP    = 4 // IPv4 inside
	TCP     = 6
	UDP     = 17
	dccp    = 33
	IPv6    = 41 // IPv6 inside
	GRE     = 47
	ICMPv6  = 58
	udpLite = 136
)

// Traits are what sets one IP protocol apart from another.
type Traits struct {
	// Ports says that the header begins with two ports, which tell flows apart.
	Ports bool
	// Handshake says that connections open and close with TCP's flags, and so have its states.
	Handshake bool

	headerLen uint16 // the least, of a protocol with ports; its width makes a row 8 bytes, which is quick to index
	checksum  checksumField
}

// A checksumField describes an Internet checksum that covers the addresses, and so must follow a translation.
type checksumField struct {
	offset   uint8 // in the transport header; zero if the protocol has no such checksum
	complete bool  // it always covers the whole payload, so it can be verified
	optional bool  // zero means that the sender computed none
	nonzero  bool  // a sum of zero is sent as 0xffff
}

// traits is the one place that says how protocols differ. ICMP has no row, since its checksum depends on the family.
var traits = [256]Traits{
	TCP: {
		Ports: true, Handshake: true, headerLen: tcpLen,
		checksum: checksumField{offset: tcpChecksum, complete: true},
	},
	UDP: {
		Ports: true, headerLen: udpLen,
		checksum: checksumField{offset: udpChecksum, complete: true, optional: true, nonzero: true},
	},
	dccp:    {checksum: checksumField{offset: 6}},
	udpLite: {checksum: checksumField{offset: 6, nonzero: true}},
}

// TraitsOf returns a protocol's traits. An unknown protocol has none.
func TraitsOf(protocol uint8) Traits { return traits[protocol] }

// HasPorts reports whether t's protocol has ports. A ping has none, but its id stands in for the sender's.
func (t *Tuple) HasPorts() bool { return traits[t.Protocol()].Ports }

// HasHandshake reports whether t's protocol has a handshake.
func (t *Tuple) HasHandshake() bool { return traits[t.Protocol()].Handshake }

func (t *Tuple) checksumField() *checksumField { return &traits[t.Protocol()].checksum }

// IsICMP reports whether t is of its family's ICMP.
func (t *Tuple) IsICMP() bool { return t.Protocol() == icmpOf(t.IPv6()) }

func icmpOf(ipv6 bool) uint8 {
	if ipv6 {
		return ICMPv6
	}
	return ICMP
}

// carriable is false for what may be an extension header that hides the real protocol.
func carriable(protocol uint8, ipv6 bool) bool {
	return protocol != hopByHop && (!ipv6 || !isExtension(protocol))
}
