package fastpath

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// DSR leaves a packet's addresses as they are, so a second appliance would take it for a client's. Its
// sender gives it away. A DSR backend has the VIP, and a peer balances it: neither passes on a VIP's
// packet that is yet to be balanced.

// A sender is an address of a neighbour that is a backend or a peer.
type sender struct {
	mac  packet.MAC
	addr netip.Addr
}

// senders are in the order of their MAC addresses.
type senders []sender

func (all senders) sorted() senders {
	slices.SortFunc(all, func(a, b sender) int { return cmp.Compare(a.mac, b.mac) })
	return all
}

func backendSenders(backends []Backend) (all senders) {
	for _, b := range backends {
		if b.OnLink {
			all = append(all, sender{packet.NewMAC(b.Hop.MAC), b.Addr.Addr()})
		}
	}
	return all.sorted()
}

func peerSenders(peers []Peer) (all senders) {
	for _, peer := range peers {
		for _, addr := range peer.Addrs {
			all = append(all, sender{packet.NewMAC(peer.MAC), addr})
		}
	}
	return all.sorted()
}

// find reports whether j was sent by one of them, and whether from an address of that one's own.
func (all senders) find(j *job) (found, own bool) {
	mac := j.SrcMAC()
	i, found := slices.BinarySearchFunc(all, mac, func(s sender, mac packet.MAC) int { return cmp.Compare(s.mac, mac) })
	for ; i < len(all) && all[i].mac == mac; i++ {
		own = own || all[i].addr == j.Tuple.Src().IP()
	}
	return found, own
}

// balancedBefore reports whether j has been sent to a backend of s already, here or by another appliance.
func (e *engine) balancedBefore(s *service, j *job) bool {
	if s.kind.Translates() {
		return false
	}
	byBackend, backendsOwn := s.senders.find(j)
	byPeer, peersOwn := e.table.peers.find(j)
	if !byBackend && !byPeer || backendsOwn || peersOwn {
		return false
	}
	// On some clouds, all neighbours seem to have the MAC address of the default gateway.
	anywhere := packet.Endpoint{Meta: j.Tuple.Src().Meta}
	return !e.sentByGatewayTo(j.Tuple.Src(), j) && !e.sentByGatewayTo(anywhere, j)
}

// sentByGatewayTo reports whether j's sender is a gateway of the route from j's destination to another.
func (e *engine) sentByGatewayTo(to packet.Endpoint, j *job) bool {
	for _, gateway := range e.table.routing.find(j.Tuple.Dst(), to).gateways {
		if hop, _ := e.flows.Target(gateway); hop == e.sender(j) {
			return true
		}
	}
	return false
}

// usualSender returns the neighbour from which the flow that j opens may come without counting a hop. The
// machine's own packets have none: they enter a ring by its kernel, so whoever sends them here sends them back.
func (e *engine) usualSender(j *job) flow.Adjacency {
	if e.table.addrs.Find(j.Tuple.Src()) {
		return flow.Neighbour(int(j.in), e.table.links[j.in].mac)
	}
	return e.sender(j)
}

// followSender deals with a client's packet that is not from its flow's usual neighbour. It returns false if it has dropped that.
//
// Appliances that know nothing of each other can still form a ring. The one at which a packet entered
// it gets the packet back from another sender, and so counts a hop, which ends the circling.
func (e *engine) followSender(j *job) bool {
	status := j.Flow.Status()
	if status.Action().Translates() {
		if j.kind != packet.Error {
			e.flows.SetBack(&j.Flow, e.wayBack(j))
		}
		return true
	}
	if s := e.serviceAsked(j); s != nil && e.balancedBefore(s, j) {
		e.drop(dropLoop)
		return false
	}

	_, _, tracked := j.Flow.Place()
	mayMove := tracked && j.kind != packet.Error
	// A tunnel's packet can come back only through a router, which counts the hop.
	trusted := status.Action() == flow.Encapsulate || mayMove && j.Flow.Back == 0 || e.sentByGatewayTo(j.Tuple.Src(), j)
	if trusted && mayMove {
		e.flows.SetBack(&j.Flow, flow.BackTo(e.sender(j)))
	}
	if !trusted && !j.CountHop() {
		e.drop(dropTTL)
		return false
	}
	return true
}

// serviceAsked returns the service that j is for, or that an ICMP error is about.
func (e *engine) serviceAsked(j *job) *service {
	if j.kind != packet.Error {
		return e.table.service(j.Tuple.Dst())
	}
	quote, _ := j.Quote() // relay has checked it
	return e.table.service(quote.Tuple.Src())
}
