package fastpath

import (
	"crypto/sha256"
	"encoding/binary"
	"net/netip"

	"github.com/weir-lb/weir/fastpath/internal/flow"
)

// An estate is the targets that the last process left. They serve its flows as they are,
// until the service or backend of the same name takes one over, or it is clear that none will.
type estate struct {
	named  map[flow.Name]flow.Ref
	rest   []flow.Ref
	sticky bool // a service with affinity has just been taken over
}

// nameOf is part of the pinned format. The zero backend stands for the service itself.
func nameOf(key Key, backend netip.AddrPort) flow.Name {
	b := append(make([]byte, 0, 64), key.Protocol)
	b = binary.BigEndian.AppendUint16(b, key.LastPort)
	for _, a := range []netip.AddrPort{key.Addr, backend} {
		addr := a.Addr().As16()
		b = binary.BigEndian.AppendUint16(append(b, addr[:]...), a.Port())
	}
	sum := sha256.Sum256(b) // tenants choose backends, and must not be able to name another's
	return flow.Name(binary.BigEndian.Uint64(sum[:]) | 1)
}

func (p *publisher) rename(s *service, key Key) {
	p.flows.SetName(s.account.ref, nameOf(key, netip.AddrPort{}))
	for _, b := range s.backends {
		p.flows.SetName(b.account.ref, nameOf(key, b.endpoint.AddrPort()))
	}
}

// inherit takes stock of a table that has been in use. No worker may be running.
func (p *publisher) inherit() {
	p.estate.named = make(map[flow.Name]flow.Ref)
	for ref, name := range p.flows.Targets() {
		for ; p.unused < ref.ID(); p.unused++ {
			p.freed = append(p.freed, p.unused)
		}
		p.unused++
		_, twice := p.estate.named[name]
		switch _, health := p.flows.Target(ref); {
		case name != 0 && !twice:
			p.estate.named[name] = ref
		case name != 0 || health != flow.Gone:
			p.estate.rest = append(p.estate.rest, ref)
		default:
			p.freed = append(p.freed, ref.ID())
		}
	}
	p.newWriter(p.sweeperCounters()).Recount()
	p.current.Load().unsettled = true
}

// abandon ends the targets that nothing has taken over.
func (p *publisher) abandon() {
	for _, ref := range p.estate.named {
		p.end(ref)
	}
	for _, ref := range p.estate.rest {
		p.end(ref)
	}
	p.estate = estate{}
}

func (p *publisher) settle() {
	p.abandon()
	next := *p.current.Load()
	next.unsettled = false
	p.current.Store(&next)
}

// relearnAffinity keeps the clients that have flows with their backends.
func (p *publisher) relearnAffinity(t *table) {
	p.estate.sticky = false
	for c := range p.flows.All() {
		if s := t.service(c.Tuples[flow.Client].Dst()); s != nil && s.affinity != 0 && c.Status.State().Assured() {
			p.remember(s, c.Tuples[flow.Client].Src(), markOf(c.Target), c.Seen)
		}
	}
}
