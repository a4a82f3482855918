package flow

// An Action is what is done to a flow's packets. The first packet chooses it, and it never changes.
//
// The values are stored in pinned tables, and bpf/table.h repeats them. Their bits mean nothing: switch on the whole.
type Action uint8

// The actions.
const (
	Direct      Action = 0x00 // packets get new MAC addresses
	Encapsulate Action = 0x20 // packets are put inside the backend's tuple
	FullNAT     Action = 0x40 // both addresses and ports are translated
	DNAT        Action = 0x60 // only the destination is translated
)

// Translates reports whether a is a kind of NAT, so that both directions of the flow pass here.
func (a Action) Translates() bool {
	switch a {
	case FullNAT, DNAT:
		return true
	case Direct, Encapsulate:
	}
	return false
}
