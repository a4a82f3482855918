package table

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/spec"
)

// Senders lists the neighbours that are backends or peers, in the order of their MAC addresses.
// A VIP's packet from one of them is in a loop, unless it is that one's own.
type Senders []sender

type sender struct {
	mac  packet.MAC
	addr netip.Addr
}

func backendSenders(backends []spec.Backend) (all Senders) {
	for _, b := range backends {
		if b.OnLink {
			all = append(all, sender{packet.NewMAC(b.Hop.MAC), b.Addr.Addr()})
		}
	}
	return all.sorted()
}

func peerSenders(peers []spec.Peer) (all Senders) {
	for _, peer := range peers {
		for _, addr := range peer.Addrs {
			all = append(all, sender{packet.NewMAC(peer.MAC), addr})
		}
	}
	return all.sorted()
}

func (all Senders) sorted() Senders {
	slices.SortFunc(all, func(a, b sender) int { return cmp.Compare(a.mac, b.mac) })
	return all
}

// Find reports whether one of them has sent a packet, and whether its source address is that one's own.
func (all Senders) Find(p *packet.Packet) (found, own bool) {
	mac := p.SrcMAC()
	i, found := slices.BinarySearchFunc(all, mac, func(s sender, mac packet.MAC) int { return cmp.Compare(s.mac, mac) })
	for ; i < len(all) && all[i].mac == mac; i++ {
		if all[i].addr == p.Tuple.Src().IP() {
			return true, true
		}
	}
	return found, false
}
