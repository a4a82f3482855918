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
}

var traits = [256]Traits{
	TCP: {Ports: true, Handshake: true},
	UDP: {Ports: true},
}

// TraitsOf returns a protocol's traits. An unknown protocol has none.
func TraitsOf(protocol uint8) Traits { return traits[protocol] }

// HasPorts reports whether t's protocol has ports. A ping has none, but its id stands in for the sender's.
func (t *Tuple) HasPorts() bool { return traits[t.Protocol()].Ports }

// HasHandshake reports whether t's protocol has a handshake.
func (t *Tuple) HasHandshake() bool { return traits[t.Protocol()].Handshake }
