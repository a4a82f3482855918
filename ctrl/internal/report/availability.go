package report

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/bgp"
	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/internal/decide"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// Availability says what becomes of traffic for the VIPs that have an origin.
type Availability struct {
	// Announced are the addresses that draw traffic to this appliance, and Withheld those that would if it were the
	// master, in service, and able to forward. Unrouted ones need a static route, of which there is no sign yet.
	Announced, Withheld, Unrouted []netip.Addr
	Outages                       []Outage
}

// An Outage is a VIP that has no healthy backend.
type Outage struct {
	model.Key
	Origin string
	Shared bool // another origin has a VIP on its address
	// Backends counts them all. The fields after it tell of the one that is nearest to being of use, if there is any.
	Backends int
	Backend  netip.AddrPort
	State    decide.State
	Reason   string
}

// Reading counters holds up the control goroutine, so one call does it for only so many addresses, chosen at random.
const maxTrafficChecks = 256

// Availability sorts the addresses by what becomes of their traffic.
func (v *View) Availability() (a Availability) {
	peers := v.Speaker.Peers()
	checks := 0
	var vips []*catalog.VIP
	for addr, shared := range v.VIPs.Addresses() {
		vips = slices.AppendSeq(vips[:0], maps.Values(shared.VIPs))
		vips = slices.DeleteFunc(vips, func(vip *catalog.VIP) bool { return vip.Origin == "" })
		switch {
		case len(vips) == 0:
			continue
		case v.answers(addr) && !v.onlyGuessed(addr) || v.routeIsHeard(addr, peers):
			a.Announced = append(a.Announced, addr)
		case v.Faulty || !v.needsStaticRoute(addr, vips):
			a.Withheld = append(a.Withheld, addr)
		default:
			if !shared.Reached && checks < maxTrafficChecks {
				shared.Reached = slices.ContainsFunc(vips, v.hasHadTraffic)
				checks++
			}
			if shared.Reached {
				a.Announced = append(a.Announced, addr)
			} else {
				a.Unrouted = append(a.Unrouted, addr)
			}
		}
		a.Outages = append(a.Outages, outages(vips)...)
	}
	return a
}

func (v *View) answers(addr netip.Addr) bool {
	return slices.ContainsFunc(v.Host.Links, func(l nexthop.Link) bool { return v.Neighbours.AnswersOn(v.View, l, addr) })
}

// onlyGuessed reports whether an address is answered for in a second subnet of which its pool says nothing.
func (v *View) onlyGuessed(addr netip.Addr) bool {
	return v.Neighbours.Everywhere(addr) && !v.Roles.DeclaredLayer2(addr)
}

func (v *View) routeIsHeard(addr netip.Addr, peers []bgp.PeerStatus) bool {
	route, withdrawn := v.Routes.Route(addr)
	return withdrawn == "" && slices.ContainsFunc(peers, func(p bgp.PeerStatus) bool {
		return p.Advertised > 0 && hears(p, route)
	})
}

// needsStaticRoute reports whether an address is neither known to be on a link, nor could be announced by BGP.
func (v *View) needsStaticRoute(addr netip.Addr, vips []*catalog.VIP) bool {
	onLink := v.Host.OnLink(addr) || v.Neighbours.Everywhere(addr) && !v.onlyGuessed(addr)
	noBGP := !v.HasBGPPeers || slices.ContainsFunc(vips, func(vip *catalog.VIP) bool { return vip.Route.Never })
	return !onLink && noBGP
}

func (v *View) hasHadTraffic(vip *catalog.VIP) bool {
	return v.Forwarder.ServiceStats(decide.ServiceKey(vip.Key)).PacketsIn > 0
}

func isServed(vip *catalog.VIP) bool { return vip.Count(decide.Healthy)+vip.Count(decide.Draining) > 0 }

// outages judges the VIPs of one address. A closed port that fails open is no outage beside a
// healthy port of the same origin, since some ports are opened only on demand.
func outages(vips []*catalog.VIP) (list []Outage) {
	if !slices.ContainsFunc(vips, func(vip *catalog.VIP) bool { return !isServed(vip) }) {
		return nil
	}
	origins := make(map[string]bool) // and whether each has a healthy port
	for _, vip := range vips {
		origins[vip.Origin] = origins[vip.Origin] || isServed(vip)
	}
	for _, vip := range vips {
		needsNoBackend := vip.IsElastic() && !vip.IsFloating()
		onDemand := origins[vip.Origin] && vip.ClosedPorts() > 0
		if !isServed(vip) && !needsNoBackend && !onDemand {
			list = append(list, outage(vip, len(origins) > 1))
		}
	}
	return list
}

// nearness orders states by how near a backend is to being of use.
var nearness = []decide.State{decide.Unready, decide.Drained, decide.Unreachable, decide.Unhealthy, decide.Pending}

func outage(vip *catalog.VIP, shared bool) Outage {
	o := Outage{Key: vip.Key, Origin: vip.Origin, Shared: shared, Backends: len(vip.Backends)}
	for _, b := range vip.Backends {
		if j := vip.Judged[b.Addr]; slices.Index(nearness, j.State) > slices.Index(nearness, o.State) {
			o.Backend = b.Addr
			o.State = j.State
			o.Reason = j.Reason
		}
	}
	return o
}
