package flow

import (
	"sync/atomic"

	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/tally"
)

// The table counts who holds its assured flows, so that the room which is left can be shared fairly.

// A holding is the counts that a flow is in.
type holding uint8

const (
	holdsSlot  holding = 1 << iota // of its owner and, under NAT, of its source; and a port of its backend
	holdsLimit                     // of its source, at its owner alone
)

func holdingOf(s Status) (h holding) {
	if !s.State().Assured() {
		return 0
	}
	if s&limited != 0 && s.State() != Dormant {
		h = holdsLimit
	}
	return h | holdsSlot
}

// withLimit marks the status if its target's flows count towards their sources' limit. The mark says
// whether a flow's end must be counted, however the setting has changed by then.
func (t *Table) withLimit(s Status, r Ref) Status {
	return s.with(limited, s.State().Assured() && t.settingsOf(r).LimitSources)
}

// A holder is whom one flow is counted for.
type holder struct {
	owner  uint32
	action Action
	client packet.Endpoint
	reply  packet.Tuple
}

func (t *Table) holderOf(n uint32, action Action) holder {
	s := &t.slots[n]
	client := s.tuple(Client)
	return holder{atomic.LoadUint32(&t.extensions[n].owner), action, client.Src(), s.tuple(Backend)}
}

// count adds or takes off one flow.
func (t *Table) count(h *holder, in holding, change int) {
	if in&holdsLimit != 0 {
		t.limits.Add(t.limitKey(h.owner, h.client), change)
	}
	if in&holdsSlot == 0 {
		return
	}
	t.space.held.Add(int64(change))
	t.owned[h.owner].Add(int32(change))
	if !h.action.Translates() { // its source may be forged
		return
	}
	t.countSource(h.client, AllSlots, change)
	if h.action == FullNAT {
		ports := t.PortsOf(&h.reply)
		t.tally.Add(tally.Key(ports), change)
		t.countSource(h.client, ports, change)
	}
}

func (t *Table) countSource(source packet.Endpoint, p Pool, change int) {
	t.tally.Add(t.hostKey(source, p), change)
	if source.IPv6() {
		t.tally.Add(t.networkKey(source, p), change)
	}
}

// A Pool is something of which each assured NAT flow holds one.
type Pool uint64

// AllSlots is the table itself.
const AllSlots Pool = 0

// PortsOf returns the ports that a reply's tuple could go to, from the same backend and to the same address.
func (t *Table) PortsOf(reply *packet.Tuple) Pool {
	var anyPort packet.Tuple
	anyPort.Set(reply.Src(), reply.Dst().WithPort(0))
	return Pool(t.Hash(&anyPort))
}

// Keys are the hashes of tuples. These are bits that no real tuple has, and that keep the kinds of key apart.
const (
	hostKind    = 1 << 48
	networkKind = 2 << 48
	limitKind   = 3 << 48
)

func (t *Table) sourceKey(source packet.Endpoint, scope uint64) tally.Key {
	tuple := packet.Tuple{Addrs: [4]uint64{source.Head, source.Tail}, Meta: source.Whole().Meta | scope}
	return tally.Key(t.Hash(&tuple))
}

// network returns an IPv4 address as it is, and an IPv6 address's /64, in which a host can take any number of them.
func network(source packet.Endpoint) packet.Endpoint {
	source.Tail = 0
	return source
}

func (t *Table) hostKey(source packet.Endpoint, p Pool) tally.Key {
	return t.sourceKey(source, hostKind) ^ tally.Key(p)
}

func (t *Table) networkKey(source packet.Endpoint, p Pool) tally.Key {
	return t.sourceKey(network(source), networkKind) ^ tally.Key(p)
}

func (t *Table) limitKey(owner uint32, source packet.Endpoint) tally.Key {
	return t.sourceKey(network(source), limitKind|uint64(owner))
}

// Held counts the assured flows.
func (t *Table) Held() int { return int(t.space.held.Load()) }

// HeldByOwner counts the assured flows whose Spec has this Owner.
func (t *Table) HeldByOwner(owner uint32) int { return int(t.owned[owner].Load()) }

// HeldByHost counts what one address's flows hold of a pool, through any service.
func (t *Table) HeldByHost(source packet.Endpoint, p Pool) int {
	return t.tally.Count(t.hostKey(source, p))
}

// HeldByNetwork is HeldByHost for all of an IPv6 address's /64.
func (t *Table) HeldByNetwork(source packet.Endpoint, p Pool) int {
	if !source.IPv6() {
		return t.HeldByHost(source, p)
	}
	return t.tally.Count(t.networkKey(source, p))
}

// HeldTowardsLimit counts one owner's flows from an IPv4 address or an IPv6 /64, if their targets have LimitSources.
func (t *Table) HeldTowardsLimit(owner uint32, source packet.Endpoint) int {
	return t.limits.Count(t.limitKey(owner, source))
}

// HeldPorts counts the assured flows in a pool of ports.
func (t *Table) HeldPorts(p Pool) int { return t.tally.Count(tally.Key(p)) }
