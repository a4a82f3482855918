package ipam

import (
	"maps"
	"net/netip"
	"slices"
)

// SetOwned replaces the addresses that belong to something other than Weir, and so are never given.
// Each comes with the words that follow "it is", as in "the address of Node a". Source tells the lists apart.
func (l *Ledger) SetOwned(source string, owned map[netip.Addr]string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.owned[source]
	if maps.Equal(old, owned) {
		return
	}
	for addr := range old {
		delete(l.owners[addr], source)
		if len(l.owners[addr]) == 0 {
			delete(l.owners, addr)
		}
	}
	for addr, what := range owned {
		if l.owners[addr] == nil {
			l.owners[addr] = make(map[string]string)
		}
		l.owners[addr][source] = what
	}
	l.owned[source] = owned
	if len(owned) == 0 {
		delete(l.owned, source)
	}
	l.requeueUsers(slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(owned)))
}

// owner says whose an address is, or nothing. A VRRP group's address is Weir's, even if machines route through it.
func (l *Ledger) owner(addr netip.Addr) string {
	if _, named := l.reserved.named[addr]; named || len(l.owners[addr]) == 0 {
		return ""
	}
	return slices.Min(slices.Collect(maps.Values(l.owners[addr])))
}

// requeueUsers follows a change in what is known of some addresses.
func (l *Ledger) requeueUsers(addrs []netip.Addr) {
	l.version++
	clear(l.full)
	affected := maps.Clone(l.waiting)
	for _, addr := range addrs {
		for _, e := range l.users[addr] {
			affected[e] = true
		}
	}
	l.requeue(maps.Keys(affected))
}

// ownerConflict explains that a Service keeps an address that has turned out to be a machine's. Its clients know it by
// that, and a Node may claim any address, so it is not moved.
func (p *planner) ownerConflict(addrs pair) *Refusal {
	for _, addr := range addrs.list() {
		if owner := p.owner(addr); owner != "" {
			return refuse(ReasonAddressInUse, "%s is also %s. Give that another, or pin another address here.", addr,
				owner)
		}
	}
	return nil
}
