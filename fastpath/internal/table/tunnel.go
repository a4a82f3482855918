package table

import (
	"net/netip"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/spec"
)

// A Tunnel is the outer addresses of a backend's flows.
type Tunnel struct {
	from, to packet.Endpoint
	sources  int // in a row, beginning at from
}

// A wider prefix of sources is used only this far.
const maxTunnelSourceBits = 16

// newTunnel returns one without a source if b has none that would do.
func newTunnel(s spec.Service, b spec.Backend) Tunnel {
	if !b.TunnelSource.IsValid() || b.TunnelSource.Addr().Is4() != b.Addr.Addr().Is4() {
		return Tunnel{}
	}
	protocol := outerProtocol(s)
	prefix := b.TunnelSource.Masked()
	t := Tunnel{
		from:    packet.NewEndpoint(protocol, netip.AddrPortFrom(prefix.Addr(), 0)),
		to:      packet.NewEndpoint(protocol, netip.AddrPortFrom(b.Addr.Addr(), 0)),
		sources: 1 << min(prefix.Addr().BitLen()-prefix.Bits(), maxTunnelSourceBits),
	}
	if t.sources > 2 { // a subnet's first and last addresses may be no host's
		t.from = t.from.Plus(1)
		t.sources -= 2
	}
	return t
}

func outerProtocol(s spec.Service) uint8 {
	switch {
	case s.Mode == spec.GRE:
		return packet.GRE
	case s.Addr.Addr().Is4():
		return packet.IPIP
	}
	return packet.IPv6
}

// HasSource reports whether the tunnel can be used.
func (t *Tunnel) HasSource() bool { return t.sources > 0 }

// Outer returns the outer tuple of the flow with a hash.
func (t *Tunnel) Outer(h flow.Hash) (outer packet.Tuple) {
	nth := Scale(uint32(h>>16), t.sources)
	outer.Set(t.from.Plus(uint32(nth)), t.to)
	return outer
}

// Scale maps a hash evenly onto 0 to n-1.
func Scale(hash uint32, n int) int { return int(uint64(hash) * uint64(n) >> 32) }
