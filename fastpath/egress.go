package fastpath

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/cidr"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// Egress says whose flows to the outside come from a Service's address. Of several
// that would take a flow, a floating one wins, then the longest source, and then the longest destination.
type Egress struct {
	Sources      []netip.Prefix
	Destinations []netip.Prefix // empty for all
}

// An exit is the part of a service that has a whole address.
type exit struct {
	backend  // the target of its flows to the outside, with the address as its endpoint
	floating bool
	spec     Egress
	sources  cidr.Map[bool]
	reach    cidr.Map[int] // one more than the length of each destination
}

func (p *publisher) nextExit(old *service, spec Service) *exit {
	x := &exit{floating: len(spec.Backends) > 0, spec: spec.Egress}
	if x.endpoint, x.health = spec.endpoint(), flow.Up; old != nil {
		x.account = old.exit.account
	} else {
		x.account = p.newAccount(nameOf(spec.Key, netip.AddrPortFrom(netip.Addr{}, 1)))
		p.flows.SetTimeouts(x.account.ref, flow.Timeouts{Mappings: true})
	}
	if x.floating {
		x.spec = Egress{Sources: []netip.Prefix{single(spec.Backends[0].Addr.Addr())}}
	}
	if len(x.spec.Destinations) == 0 {
		x.spec.Destinations = []netip.Prefix{netip.PrefixFrom(spec.Addr.Addr(), 0).Masked()}
	}
	lengths := make(map[netip.Prefix]int)
	for _, to := range x.spec.Destinations {
		lengths[to.Masked()] = to.Bits() + 1
	}
	x.sources, x.reach = cidr.NewSet(x.spec.Sources), cidr.NewMap(lengths)
	return x
}

func single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// letsOut reports whether s would keep an open flow that began with t.
func (s *service) letsOut(t *packet.Tuple) bool {
	x := s.exit
	return x.sources.Find(t.Src()) && x.reach.Find(t.Dst()) > 0 && (x.floating || t.HasPorts() || t.IsICMP()) && s.guard.open.Allows(t, true)
}

// isOutbound knows a flow that left by an exit from its tuples: only its source is translated.
func isOutbound(status flow.Status, client, reply *packet.Tuple) bool {
	return status.Action() == flow.FullNAT && client.Dst() == reply.Src()
}

// leaves reports whether a flow of s that begins with t goes to the outside.
func (s *service) leaves(t *packet.Tuple) bool {
	return s.exit != nil && !t.Dst().SameAddr(s.exit.endpoint)
}

// exits is the part of a table that finds the exit for a flow.
type exits struct {
	bySource cidr.Map[*level]
	inside   cidr.Map[bool] // destinations that are never outside
	steering bpf.Egress
}

// A level is the services that name one source, and those of the next shorter one.
type level struct {
	source   netip.Prefix
	services []*service
	outer    *level
}

// exitFor returns nil for a flow that no service lets out.
func (t *table) exitFor(tuple *packet.Tuple) (best *service) {
	to := tuple.Dst()
	for l, longest := t.exits.bySource.Find(tuple.Src()), 0; l != nil && best == nil; l = l.outer {
		for _, s := range l.services {
			if n := s.exit.reach.Find(to); n > longest {
				if best, longest = s, n; s.exit.floating {
					break
				}
			}
		}
	}
	if best == nil || !to.IsHost() || t.exits.inside.Find(to) {
		return nil
	}
	return best
}

// newExits needs every service that has an exit.
func newExits(t *table, services []*service) *exits {
	slices.SortFunc(services, func(a, b *service) int {
		return cmp.Or(cmp.Compare(one(b.exit.floating), one(a.exit.floating)), a.key.Addr.Compare(b.key.Addr))
	})
	levels := make(map[netip.Prefix]*level)
	for _, s := range services {
		for _, source := range s.exit.spec.Sources {
			if source = source.Masked(); levels[source] == nil {
				levels[source] = &level{source: source}
			}
			levels[source].services = append(levels[source].services, s)
		}
	}
	if len(levels) == 0 {
		return new(exits)
	}
	x := &exits{bySource: cidr.NewMap(levels), steering: bpf.Egress{Sources: make(map[netip.Prefix][]netip.Prefix), Except: t.kernels()}}
	var outer *level
	for _, source := range slices.SortedFunc(maps.Keys(levels), netip.Prefix.Compare) {
		for outer != nil && !outer.source.Overlaps(source) {
			outer = outer.outer
		}
		levels[source].outer, outer = outer, levels[source]
		x.steering.Sources[source] = outer.destinations()
	}
	inside := maps.Clone(x.steering.Except)
	for s := range t.all() {
		inside[single(s.key.Addr.Addr())] = true
	}
	x.inside = cidr.NewMap(inside)
	return x
}

// destinations lists all to which a flow from l's source could be let out.
func (l *level) destinations() (all []netip.Prefix) {
	for ; l != nil; l = l.outer {
		for _, s := range l.services {
			if all == nil {
				all = slices.Clip(s.exit.spec.Destinations)
			} else {
				all = append(all, s.exit.spec.Destinations...)
			}
		}
	}
	return all
}

var unroutable = []string{"169.254.0.0/16", "224.0.0.0/3", "fe80::/10", "ff00::/8"}

// kernels says, by longest prefix, which destinations are the kernel's business: its own
// addresses, and those behind its other interfaces, as a node's own pods are.
func (h *host) kernels() map[netip.Prefix]bool {
	except := make(map[netip.Prefix]bool)
	var outermost netip.Prefix
	for _, r := range slices.SortedFunc(slices.Values(h.Routes), func(a, b Route) int { return a.Prefix.Compare(b.Prefix) }) {
		theirs := r.Near != 0 && h.hop(Hop{Ifindex: r.Near}) == 0
		if theirs && !outermost.Overlaps(r.Prefix) {
			outermost = r.Prefix
		}
		if outermost.Overlaps(r.Prefix) {
			except[r.Prefix.Masked()] = theirs
		}
	}
	if ipv4 := netip.PrefixFrom(netip.IPv4Unspecified(), 0); !except[ipv4] {
		except[ipv4] = false // the steering program files IPv4 within IPv6, so it would follow a route such as ::/1
	}
	for _, text := range unroutable {
		except[netip.MustParsePrefix(text)] = true
	}
	for addr := range h.own {
		except[single(addr)] = true
	}
	return except
}
