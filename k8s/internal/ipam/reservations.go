package ipam

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// An ElasticIP without rules is a reservation. It lends its address to the Services and Gateways of the namespaces that
// it lists.

// lends reports whether one of the two is a reservation that the other may have.
func (e *entry) lends(other *entry) bool {
	return slices.Contains(e.borrowers, other.name.Namespace) || slices.Contains(other.borrowers, e.name.Namespace)
}

// Borrower returns the name of the oldest object that has an ElasticIP's address too, or nothing.
func (l *Ledger) Borrower(addr netip.Addr) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	borrows := func(e *entry) bool { return !e.elastic() && (e.has(addr) || slices.Contains(e.stale, addr)) }
	if e := l.user(nil, addr, borrows); e != nil {
		kind, own := KindOf(e.name)
		return kind + " " + e.name.Namespace + "/" + own
	}
	return ""
}

// pinReservations pins the addresses of the reservations that a Service names.
func (p *planner) pinReservations() {
	for name := range strings.SplitSeq(strings.ToLower(p.service.Annotations[v1alpha1.AnnotationElasticIP]), ",") {
		name = strings.TrimSpace(name)
		if name == "" || p.invalid != nil {
			continue
		}
		p.waiting[p.e] = true // for a change of that object, which may move its address
		lender := p.entries[claimantName(elasticKind, "", name)]
		if !p.mayBorrow(lender) {
			p.invalid = refuse(ReasonNotReserved, "There is no ElasticIP %.60q that has an address, has no rules, "+
				"and lists namespace %s. Have that fixed, or remove the annotation %s.", name, p.e.name.Namespace,
				v1alpha1.AnnotationElasticIP)
		} else {
			p.pin("ElasticIP "+name, lender.addrs.list()[0].String())
		}
	}
}

// mayBorrow is given a reservation, or nil. A Service keeps what it has borrowed even once it is no longer listed.
func (p *planner) mayBorrow(lender *entry) bool {
	if lender == nil || lender.addrs.empty() {
		return false
	}
	return lender.lends(p.e) || p.e.has(lender.addrs.list()[0])
}

// borrows reports whether addr is a reservation for the Service's namespace.
func (p *planner) borrows(addr netip.Addr) bool {
	return p.user(p.e, addr, func(other *entry) bool { return other.has(addr) && other.lends(p.e) }) != nil
}
