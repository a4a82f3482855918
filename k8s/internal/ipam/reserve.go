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
	// named holds those of KeepalivedInstances. A Service may pin one, unless it is true, as it is for source NAT.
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

// free reports whether nobody has, shows or waits for addr.
func (l *Ledger) free(addr netip.Addr) bool {
	if len(l.users[addr]) > 0 {
		return false
	}
	_, named := l.reserved.named[addr]
	return !named && !l.reserved.forSNAT(addr)
}

// SetNamed replaces the addresses of KeepalivedInstances, and keeps the map. Those for source NAT are true.
func (l *Ledger) SetNamed(named map[netip.Addr]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !maps.Equal(named, l.reserved.named) {
		l.reserved.named = named
		l.reconsider()
	}
}

// Keep replaces a pool's addresses for source NAT, with those that its status shows or with none.
func (l *Ledger) Keep(name string, addrs []netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keep(name, addrs)
}

func (l *Ledger) keep(name string, addrs []netip.Addr) {
	if slices.Equal(addrs, l.reserved.pools[name]) {
		return
	}
	if l.reserved.pools[name] = addrs; len(addrs) == 0 {
		delete(l.reserved.pools, name)
	}
	l.reconsider()
}

// Reserve returns p's addresses for source NAT: in each family the one that it has, or else its last free one on the given links.
// An invalid pool keeps what it has.
func (l *Ledger) Reserve(p *pool.Pool, links []netip.Prefix) []netip.Addr {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.Err != nil {
		return l.reserved.pools[p.Name]
	}
	var addrs pair
	for _, addr := range l.reserved.pools[p.Name] {
		if _, named := l.reserved.named[addr]; !named && p.Contains(addr) && !slices.ContainsFunc(l.users[addr], func(e *entry) bool { return e.occupies(addr) }) {
			addrs[familyOf(addr)] = addr
		}
	}
	for f := range addrs {
		if !addrs[f].IsValid() {
			addrs[f] = p.Spare(family(f) == ipv6, links, l.free)
		}
	}
	l.keep(p.Name, addrs.list())
	return addrs.list()
}
