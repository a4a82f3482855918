package flow

import "github.com/weir-lb/weir/fastpath/internal/packet"

// An Adjacency is where a frame goes next. The zero Adjacency leads nowhere.
//
// It is one word, which pinned tables store and bpf/table.h reads. From the top: a bit that is left to Back,
// the kind counted from ToNeighbour (7 bits), the link counted from one (8), and a MAC address (48).
type Adjacency uint64

const (
	linkShift = 48
	kindShift = 56
	kindMask  = 0x7f
)

// An AdjacencyKind says how a frame reaches its next hop.
type AdjacencyKind uint8

// The kinds of adjacency.
const (
	NoRoute     AdjacencyKind = iota // the frame cannot be sent
	ToNeighbour                      // it is sent on the link, to the MAC address
	ToKernel                         // it is given to the kernel, which resolves the neighbour on the link
)

// Neighbour returns the adjacency of a MAC address on one of the links, which are counted from zero.
func Neighbour(link int, mac packet.MAC) Adjacency {
	return Adjacency(link+1)<<linkShift | Adjacency(mac)
}

// Kernel returns the adjacency of a neighbour on the link whose MAC address only the kernel can find.
func Kernel(link int) Adjacency {
	return Adjacency(ToKernel-ToNeighbour)<<kindShift | Neighbour(link, 0)
}

// Kind says which of Link and MAC have a meaning.
func (a Adjacency) Kind() AdjacencyKind {
	if a == 0 {
		return NoRoute
	}
	return ToNeighbour + AdjacencyKind(a>>kindShift&kindMask)
}

// Link returns the link on which the frame leaves, or -1 for NoRoute.
func (a Adjacency) Link() int { return int(uint8(a>>linkShift)) - 1 }

// MAC returns the neighbour's address. It is zero unless the kind is ToNeighbour.
func (a Adjacency) MAC() packet.MAC { return packet.MAC(a & (1<<linkShift - 1)) }

// Back is the way from a NAT flow to its client: through a gateway that the
// routing table chose, or else to the neighbour that its packets come from.
// The zero Back is neither.
type Back uint64

const viaGateway = 1 << 63

// BackVia returns the way through a gateway.
func BackVia(gateway Ref) Back { return Back(gateway) | viaGateway }

// BackTo returns the way to a neighbour.
func BackTo(sender Adjacency) Back { return Back(sender) }

// Gateway returns the gateway, if b has one.
func (b Back) Gateway() (Ref, bool) { return Ref(b &^ viaGateway), b&viaGateway != 0 }
