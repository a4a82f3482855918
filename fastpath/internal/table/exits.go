package table

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/cidr"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/spec"
)

// Exits is the part of a table that finds the exit for a flow. Tables share it until it changes.
type Exits struct {
	// Sources has, for each source of egress, all the destinations to which it could be let out.
	Sources map[netip.Prefix][]netip.Prefix
	// Except says, by longest prefix, which destinations are left to the kernel all the same.
	Except map[netip.Prefix]bool

	bySource cidr.Map[*sourceExits]
	inside   cidr.Map[bool] // destinations that are never outside
}

// sourceExits is the services that name one source prefix.
type sourceExits struct {
	source   netip.Prefix
	services []*Service   // floating addresses first
	outer    *sourceExits // those of the next shorter prefix that contains it
}

// exitFor returns nil for a flow that no service lets out.
func (t *Table) exitFor(first *packet.Tuple) *Service {
	to := first.Dst()
	var best *Service
	for x := t.Exits.bySource.Find(first.Src()); x != nil && best == nil; x = x.outer {
		best = x.bestFor(to)
	}
	if best == nil || !to.IsHost() || t.Exits.inside.Find(to) {
		return nil
	}
	return best
}

func (x *sourceExits) bestFor(to packet.Endpoint) (best *Service) {
	longest := 0
	for _, s := range x.services {
		length := s.Exit.destinations.Find(to)
		if length <= longest {
			continue
		}
		if s.Exit.Floating {
			return s
		}
		best = s
		longest = length
	}
	return best
}

// newExits needs every service of t that has an exit.
func newExits(t *Table, services []*Service) *Exits {
	bySource := groupBySource(services)
	if len(bySource) == 0 {
		return new(Exits)
	}
	exits := &Exits{
		Sources:  make(map[netip.Prefix][]netip.Prefix),
		Except:   t.leftToKernel(),
		bySource: cidr.NewMap(bySource),
	}

	var outer *sourceExits
	for _, source := range slices.SortedFunc(maps.Keys(bySource), netip.Prefix.Compare) {
		for outer != nil && !outer.source.Overlaps(source) {
			outer = outer.outer
		}
		x := bySource[source]
		x.outer = outer
		exits.Sources[source] = x.destinations()
		outer = x
	}

	inside := maps.Clone(exits.Except)
	for s := range t.All() {
		inside[hostPrefix(s.Key.Addr.Addr())] = true
	}
	exits.inside = cidr.NewMap(inside)
	return exits
}

func groupBySource(services []*Service) map[netip.Prefix]*sourceExits {
	slices.SortFunc(services, floatingFirst)
	bySource := make(map[netip.Prefix]*sourceExits)
	for _, s := range services {
		for _, prefix := range s.Exit.egress.Sources {
			source := prefix.Masked()
			if bySource[source] == nil {
				bySource[source] = &sourceExits{source: source}
			}
			bySource[source].services = append(bySource[source].services, s)
		}
	}
	return bySource
}

func floatingFirst(a, b *Service) int {
	switch {
	case a.Exit.Floating == b.Exit.Floating:
		return a.Key.Addr.Compare(b.Key.Addr)
	case a.Exit.Floating:
		return -1
	}
	return 1
}

// destinations lists all to which a flow from x's source could be let out.
func (x *sourceExits) destinations() (all []netip.Prefix) {
	for ; x != nil; x = x.outer {
		for _, s := range x.services {
			if all == nil {
				all = slices.Clip(s.Exit.egress.Destinations) // so that the sources of one service share the list
			} else {
				all = append(all, s.Exit.egress.Destinations...)
			}
		}
	}
	return all
}

var unroutable = []netip.Prefix{
	netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("224.0.0.0/3"),
	netip.MustParsePrefix("fe80::/10"),
	netip.MustParsePrefix("ff00::/8"),
}

// leftToKernel says, by longest prefix, which destinations are the kernel's business: its own
// addresses, and those behind its other interfaces, as a node's own pods are.
func (h *Host) leftToKernel() map[netip.Prefix]bool {
	except := make(map[netip.Prefix]bool)
	byPrefix := func(a, b spec.Route) int { return a.Prefix.Compare(b.Prefix) }
	var outermost netip.Prefix
	for _, r := range slices.SortedFunc(slices.Values(h.spec.Routes), byPrefix) {
		_, onLink := h.LinkOf(r.Near)
		elsewhere := r.Near != 0 && !onLink
		if elsewhere && !outermost.Overlaps(r.Prefix) {
			outermost = r.Prefix
		}
		if outermost.Overlaps(r.Prefix) {
			except[r.Prefix.Masked()] = elsewhere
		}
	}
	// The steering program files IPv4 within IPv6, so without an entry it would follow a route such as ::/1.
	if ipv4 := netip.PrefixFrom(netip.IPv4Unspecified(), 0); !except[ipv4] {
		except[ipv4] = false
	}
	for _, prefix := range unroutable {
		except[prefix] = true
	}
	for addr := range h.own {
		except[hostPrefix(addr)] = true
	}
	return except
}
