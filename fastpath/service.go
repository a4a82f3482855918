package fastpath

import (
	"hash/maphash"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/cidr"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/limit"
	"github.com/weir-lb/weir/fastpath/internal/maglev"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

var kinds = map[Mode]flow.Action{FullNAT: flow.FullNAT, NAT: flow.DNAT, DSR: flow.Direct, IPIP: flow.Encapsulate, GRE: flow.Encapsulate}

// nextService returns the service that follows old, which may be nil.
func (p *publisher) nextService(h *host, old *service, spec Service) *service {
	s := &service{
		key:       spec.Key,
		kind:      kinds[spec.Mode],
		leastBusy: spec.LeastConnections,
		waiting:   spec.Waiting,
		maxFlows:  spec.MaxConnections,
		refused:   uint32(spec.RefusedShare * math.MaxUint32),
		limit:     limit.NewRule(maphash.String(p.seed, spec.Limit.Scope), spec.Limit.PerSecond, spec.Limit.Burst, p.workers),
		guard:     p.guards.acquire(spec.Guard),
		affinity:  spec.Affinity,
	}
	if len(spec.SourceRanges) > 0 {
		s.sources = new(cidr.NewSet(spec.SourceRanges))
	}
	if !s.kind.Translates() {
		s.senders = backendSenders(spec.Backends)
	}
	if spec.Protocol == 0 {
		s.exit = p.nextExit(old, spec)
	}
	accounts := make(map[packet.Endpoint]account)
	if old == nil {
		name := nameOf(spec.Key, netip.AddrPort{})
		_, inherited := p.estate.named[name]
		s.account, p.estate.sticky = p.newAccount(name), p.estate.sticky || inherited && spec.Affinity != 0
	} else {
		s.account, s.departed, s.refusals = old.account, old.departed, old.refusals
		for _, b := range old.backends {
			accounts[b.endpoint] = b.account
		}
		if old.key != spec.Key {
			p.rename(old, spec.Key)
		}
	}

	var weighted []maglev.Backend
	byAddr := func(a, b Backend) int { return a.Addr.Compare(b.Addr) } // Maglev's order
	for _, backendSpec := range slices.SortedFunc(slices.Values(spec.Backends), byAddr) {
		b := newBackend(h, spec, backendSpec)
		var known bool
		if b.account, known = accounts[b.endpoint]; !known {
			b.account = p.newAccount(nameOf(spec.Key, backendSpec.Addr))
		}
		delete(accounts, b.endpoint)
		p.flows.SetTimeouts(b.account.ref, flow.Timeouts{Idle: uint32(spec.IdleTimeout / time.Second), HalfClosed: uint32(spec.HalfClosedTimeout / time.Second)})
		s.backends = append(s.backends, b)
		if b.health == flow.Up {
			s.usable = append(s.usable, b)
			weighted = append(weighted, maglev.Backend{Addr: backendSpec.Addr, Weight: backendSpec.Weight})
		}
	}
	for _, gone := range accounts {
		s.departed = s.departed.plus(p.balance(gone))
		p.leaving = append(p.leaving, gone.ref)
	}

	if len(weighted) > 0 {
		size := spec.MaglevSize
		if size == 0 {
			size = maglev.Size(len(spec.Backends))
		}
		s.maglev = p.maglevs.Get(weighted, size)
	}
	if s.affinity != 0 {
		s.marked = byMark(s.usable)
	}
	p.appoint(s)
	return s
}

// appoint gives s's targets their attendants, or takes those away.
func (p *publisher) appoint(s *service) {
	if s.refusals == nil && s.guard.spec != nil {
		s.refusals = make(refusals, p.workers)
	}
	if m := s.guard.meter; m != nil && m.log != nil {
		p.log.used.Store(true)
	}
	for i, b := range s.targets() {
		var a *attendant
		if outbound := i == len(s.backends); outbound || s.guard.meter != nil {
			a, b.attended = &attendant{b.account.ref, outbound, s.guard.meter, s.refusals}, true
		}
		p.attendants.set(b.account.ref.ID(), a)
	}
}

func newBackend(h *host, s Service, spec Backend) *backend {
	b := &backend{endpoint: packet.NewEndpoint(s.Protocol, spec.Addr), weight: spec.Weight, ifindex: spec.Hop.Ifindex, hop: h.hop(spec.Hop), health: flow.Down}
	for _, from := range spec.Sources {
		b.sources = append(b.sources, source{packet.NewEndpoint(s.Protocol, netip.AddrPortFrom(from.Addr, 0)), from.Shared})
	}
	lacking := s.Mode == FullNAT && len(b.sources) == 0
	if kinds[s.Mode] == flow.Encapsulate {
		b.tunnel = newTunnel(s, spec)
		lacking = b.tunnel.sources == 0
	}
	if spec.Usable && b.hop != 0 && !lacking {
		b.health = flow.Up
	} else if spec.Draining {
		b.health = flow.Draining
	}
	return b
}

func (s *service) entries() int {
	if s == nil {
		return 0
	}
	return 1 + len(s.targets())
}
