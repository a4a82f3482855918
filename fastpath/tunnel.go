package fastpath

import (
	"net/netip"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A tunnel is the outer addresses of a backend's flows.
type tunnel struct {
	from, to packet.Endpoint
	sources  int // in a row, beginning at from
}

// newTunnel returns one without sources if b has none that would do.
func newTunnel(s Service, b Backend) tunnel {
	if !b.TunnelSource.IsValid() || b.TunnelSource.Addr().Is4() != b.Addr.Addr().Is4() {
		return tunnel{}
	}
	protocol := uint8(packet.GRE)
	if s.Mode == IPIP && s.Addr.Addr().Is4() {
		protocol = packet.IPIP
	} else if s.Mode == IPIP {
		protocol = packet.IPv6
	}
	end := func(addr netip.Addr) packet.Endpoint {
		return packet.NewEndpoint(protocol, netip.AddrPortFrom(addr, 0))
	}
	prefix := b.TunnelSource.Masked()
	t := tunnel{end(prefix.Addr()), end(b.Addr.Addr()), 1 << min(max(prefix.Addr().BitLen()-prefix.Bits(), 0), 16)}
	if t.sources > 2 { // a subnet's first and last addresses may be no host's
		t.from, t.sources = t.from.Plus(1), t.sources-2
	}
	return t
}

func (t *tunnel) outer(h flow.Hash) (outer packet.Tuple) {
	outer.Set(t.from.Plus(uint32(scale(uint32(h>>16), t.sources))), t.to)
	return outer
}

// encapsulate puts j, or a piece of it, into the tunnel of its flow.
func (e *engine) encapsulate(p *packet.Packet, j *job) {
	e.outerID++
	p.Encapsulate(&j.Flow.Other, e.outerID, uint32(j.Hash>>4))
}
