package ipam

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/k8s/internal/pool"
)

// reservations are the addresses that VRRP groups have.
type reservations struct {
	pools map[string][]netip.Addr // for source NAT, by pool
	// candidates are being probed for that, by pool.
	candidates map[string]pair
	// named says of each address of a KeepalivedInstance whether it is for source NAT. A Service may pin the others.
	named map[netip.Addr]bool
}

func (r *reservations) forSNAT(addr netip.Addr) bool {
	for _, addrs := range r.pools {
		if slices.Contains(addrs, addr) {
			return true
		}
	}
	return r.named[addr]
}

func (r *reservations) has(addr netip.Addr) bool {
	for _, addrs := range r.candidates {
		if addrs[familyOf(addr)] == addr {
			return true
		}
	}
	_, named := r.named[addr]
	return named || r.forSNAT(addr)
}

// SetInstanceAddrs replaces the addresses of KeepalivedInstances, each with whether it is for source NAT. The Ledger
// keeps the map.
func (l *Ledger) SetInstanceAddrs(named map[netip.Addr]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !maps.Equal(named, l.reserved.named) {
		l.reserved.named = named
		l.requeueAll()
	}
}

// SetSNAT replaces a pool's addresses for source NAT, with those that its status shows or with none.
func (l *Ledger) SetSNAT(name string, addrs []netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setSNAT(name, addrs)
	l.setSNATCandidates(name, pair{})
}

// setSNATCandidates replaces a pool's candidates for source NAT.
func (l *Ledger) setSNATCandidates(name string, candidates pair) {
	old := l.reserved.candidates[name]
	l.reserved.candidates[name] = candidates
	if candidates.empty() {
		delete(l.reserved.candidates, name)
	}
	if old != candidates {
		l.requeueUsers(nil)
	}
}

func (l *Ledger) setSNAT(name string, addrs []netip.Addr) {
	if slices.Equal(addrs, l.reserved.pools[name]) {
		return
	}
	l.reserved.pools[name] = addrs
	if len(addrs) == 0 {
		delete(l.reserved.pools, name)
	}
	l.requeueAll()
}

// ReserveSNAT returns p's addresses for source NAT: in each family the one that it has, or else its last free one on
// the given links. That is among the candidates until an appliance has probed it. An invalid pool keeps what it has.
func (l *Ledger) ReserveSNAT(p *pool.Pool, links []netip.Prefix) (kept, candidates []netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.Err != nil {
		l.setSNATCandidates(p.Name, pair{})
		return l.reserved.pools[p.Name], nil
	}
	var addrs, unverified pair
	for _, addr := range l.reserved.pools[p.Name] {
		_, named := l.reserved.named[addr]
		occupied := slices.ContainsFunc(l.users[addr], func(e *entry) bool { return e.occupies(addr) })
		if !named && !occupied && p.Contains(addr) && l.owner(addr) == "" {
			addrs[familyOf(addr)] = addr
		}
	}
	proposed := l.reserved.candidates[p.Name]
	delete(l.reserved.candidates, p.Name) // so that they count as free
	for f := range addrs {
		if addrs[f].IsValid() {
			continue
		}
		addr := p.SNATAddr(family(f) == ipv6, links, l.free)
		if addr.IsValid() && l.unverified(addr) {
			unverified[f] = addr
		} else {
			addrs[f] = addr
		}
	}
	l.reserved.candidates[p.Name] = proposed
	l.setSNATCandidates(p.Name, unverified)
	l.setSNAT(p.Name, addrs.list())
	return addrs.list(), unverified.list()
}
