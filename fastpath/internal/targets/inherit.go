package targets

import (
	"crypto/sha256"
	"encoding/binary"
	"net/netip"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/spec"
)

// NameOf returns the name by which the next process knows a backend's target. It is part of the pinned format.
// The zero backend stands for the service itself.
func NameOf(key spec.Key, backend netip.AddrPort) flow.Name {
	b := append(make([]byte, 0, 64), key.Protocol)
	b = binary.BigEndian.AppendUint16(b, key.LastPort)
	for _, a := range []netip.AddrPort{key.Addr, backend} {
		addr := a.Addr().As16()
		b = append(b, addr[:]...)
		b = binary.BigEndian.AppendUint16(b, a.Port())
	}
	sum := sha256.Sum256(b) // tenants choose backends, and must not be able to name another's
	return flow.Name(binary.BigEndian.Uint64(sum[:]) | 1)
}

// inherited is the targets that the last process left. Each serves its flows as it is, until
// the service or backend of the same name takes it over, or it is clear that none will.
type inherited struct {
	named map[flow.Name]flow.Ref
	rest  []flow.Ref // gateways, and second targets of one name
}

func (in *inherited) take(name flow.Name) (flow.Ref, bool) {
	ref, found := in.named[name]
	delete(in.named, name)
	return ref, found
}

// Inherit reads the targets of a table that has been in use. It must come before any Open.
func (s *Set) Inherit() {
	s.inherited.named = make(map[flow.Name]flow.Ref)
	for ref, name := range s.flows.Targets() {
		for id := s.unused; id < ref.ID(); id++ {
			s.freed = append(s.freed, id)
		}
		s.unused = ref.ID() + 1

		_, health := s.flows.Target(ref)
		switch {
		case name != 0 && !s.IsInherited(name):
			s.inherited.named[name] = ref
		case name != 0 || health != flow.Gone:
			s.inherited.rest = append(s.inherited.rest, ref)
		default:
			s.freed = append(s.freed, ref.ID())
		}
	}
}

// IsInherited reports whether Open would take over a target of the last process.
func (s *Set) IsInherited(name flow.Name) bool {
	_, found := s.inherited.named[name]
	return found
}

// EndInherited ends the targets of the last process that nothing has taken over.
func (s *Set) EndInherited() {
	for _, ref := range s.inherited.named {
		s.end(ref)
	}
	for _, ref := range s.inherited.rest {
		s.end(ref)
	}
	s.inherited = inherited{}
}
