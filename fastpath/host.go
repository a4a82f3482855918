package fastpath

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/cidr"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// The limits of a Forwarder.
const (
	MaxInterfaces = 16
	MaxMTU        = 16000
)

// host is the part of a table that describes the machine.
type host struct {
	Host
	links    [MaxInterfaces]link
	routing  routing
	gateways map[Hop]flow.Ref
	own      map[netip.Addr]bool // what a flow may have as its source; true if shared with the kernel
	floating map[netip.Addr]bool
	addrs    cidr.Map[bool] // Host.Addrs, as packets look them up
}

// A link is an interface as packets see it. Links are numbered in the order of Config.Interfaces.
type link struct {
	ifindex   int
	mac       packet.MAC
	mtu       int
	tunnelMTU int
}

// isSource reports whether a packet to e could well be a reply.
func (t *table) isSource(e packet.Endpoint) bool {
	return slices.Contains(t.SNAT, e.IP()) || t.floating[e.IP()] || t.elastic(e) != nil
}

// keeps reports whether flows from addr may go on.
func (h *host) keeps(addr netip.Addr) bool {
	_, own := h.own[addr]
	return own || h.floating[addr] || slices.Contains(h.Away, addr)
}

func (h *host) newNeighbours(list map[netip.Addr]Hop) cidr.Map[flow.Adjacency] {
	hops := make(map[netip.Prefix]flow.Adjacency, len(list))
	for addr, hop := range list {
		hops[single(addr)] = h.hop(hop)
	}
	return cidr.NewMap(hops)
}

// hop translates a Hop to the form that flows use.
func (h *host) hop(hop Hop) flow.Adjacency {
	i := slices.IndexFunc(h.links[:], func(l link) bool { return l.ifindex == hop.Ifindex })
	if i < 0 || hop.Ifindex == 0 {
		return 0
	}
	return flow.Neighbour(i, packet.NewMAC(hop.MAC))
}

// nextHost returns the host that follows old. It keeps the routes, and with
// them each flow's way back to its client, unless they have changed.
func (p *publisher) nextHost(old *host, spec Host) *host {
	h := &host{Host: spec, links: old.links, routing: old.routing, gateways: old.gateways, own: make(map[netip.Addr]bool)}
	relinked := false
	for i, l := range spec.Links {
		mtu := min(l.MTU, MaxMTU)
		h.links[i] = link{l.Ifindex, packet.NewMAC(l.MAC), mtu, min(mtu, cmp.Or(spec.TunnelMTU, mtu))}
		relinked = relinked || l.Ifindex != old.links[i].ifindex
	}
	if relinked {
		p.flows.RenameLinks(fingerprint(h.links[:len(spec.Links)]))
	}
	for _, addr := range spec.SNAT {
		h.own[addr] = false
	}
	var addrs []netip.Prefix
	for _, addr := range spec.Addrs {
		h.own[addr] = true
		addrs = append(addrs, single(addr))
	}
	h.addrs = cidr.NewSet(addrs)
	h.floating = make(map[netip.Addr]bool, len(spec.Floating))
	for _, addr := range spec.Floating {
		h.floating[addr] = true
	}

	if !relinked && sameRouting(old.Host, spec) {
		return h
	}
	for _, ref := range old.gateways {
		p.leaving = append(p.leaving, ref)
	}
	h.gateways = make(map[Hop]flow.Ref)
	h.routing = newRouting(spec, func(gateway Hop) (flow.Ref, bool) {
		ref, ok := h.gateways[gateway]
		if hop := h.hop(gateway); !ok && hop != 0 && len(h.gateways) < maxGateways {
			ref, ok = p.newTarget(), true
			p.flows.SetTarget(ref, hop, flow.Up)
			h.gateways[gateway] = ref
		}
		return ref, ok
	})
	return h
}

func sameRouting(a, b Host) bool {
	sameRoute := func(a, b Route) bool {
		return a.Prefix == b.Prefix && a.Near == b.Near && a.Throw == b.Throw && slices.Equal(a.Gateways, b.Gateways)
	}
	sameTable := func(a, b []Route) bool { return slices.EqualFunc(a, b, sameRoute) }
	return sameTable(a.Routes, b.Routes) && slices.Equal(a.Rules, b.Rules) && maps.EqualFunc(a.Tables, b.Tables, sameTable)
}
