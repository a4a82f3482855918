package ctrl

import (
	"context"
	"maps"
	"net/netip"
	"slices"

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
	State    BackendState
	Reason   string
}

// Reading counters holds up the control goroutine, so one call does it for only so many addresses, chosen at random.
const maxTrafficChecks = 256

// Availability reads the current state.
func (c *Controller) Availability(ctx context.Context) (a Availability, err error) {
	err = c.ask(ctx, func() {
		answered, peers := c.answered(), c.routing.speaker.Peers()
		checks := 0
		var vips []*vip
		for addr, held := range c.addrs {
			vips = slices.DeleteFunc(slices.AppendSeq(vips[:0], maps.Values(held.vips)), func(v *vip) bool { return v.Origin == "" })
			switch {
			case len(vips) == 0:
			case answered[addr] && !c.onlyGuessed(addr) || c.routeOf(addr) == Announced && heard(held.route.Peers, peers):
				a.Announced = append(a.Announced, addr)
			case len(c.faults) > 0 || !c.needsStaticRoute(addr, vips):
				a.Withheld = append(a.Withheld, addr)
			default:
				if !held.reached && checks < maxTrafficChecks {
					held.reached = slices.ContainsFunc(vips, c.hasHadTraffic)
					checks++
				}
				if held.reached {
					a.Announced = append(a.Announced, addr)
				} else {
					a.Unrouted = append(a.Unrouted, addr)
				}
			}
			a.Outages = append(a.Outages, outages(vips)...)
		}
	})
	return a, err
}

// answered returns the addresses for which this appliance answers ARP or NDP on any link.
func (c *Controller) answered() map[netip.Addr]bool {
	answered := make(map[netip.Addr]bool)
	if len(c.faults) > 0 {
		return answered
	}
	addrs := slices.Collect(maps.Keys(c.addrs))
	for _, link := range c.host.Links {
		for addr := range answerable(link, addrs, &c.roles) {
			answered[addr] = true
		}
	}
	return answered
}

// heard reports whether a route that is limited to an audience, or to none, reaches any peer.
func heard(audience []netip.Addr, peers []PeerStatus) bool {
	return slices.ContainsFunc(peers, func(p PeerStatus) bool {
		return p.State == PeerEstablished && p.Advertised > 0 && (len(audience) == 0 || slices.Contains(audience, p.Address))
	})
}

// needsStaticRoute reports whether an address is neither known to be on a link, nor could be announced by BGP.
func (c *Controller) needsStaticRoute(addr netip.Addr, vips []*vip) bool {
	onLink := inSubnet(c.host.Links, addr) || c.roles.everywhere[addr] && !c.onlyGuessed(addr)
	noBGP := !c.routing.hasPeers() || slices.ContainsFunc(vips, func(v *vip) bool { return v.Route.Never })
	return !onLink && noBGP
}

func (c *Controller) hasHadTraffic(v *vip) bool {
	return c.forwarder.ServiceStats(fastKey(v.Key)).PacketsIn > 0
}

func (v *vip) hasHealthy() bool { return v.count(Healthy) > 0 || v.count(Draining) > 0 }

// outages judges the VIPs of one address. A closed port that fails open is none beside a
// healthy port of the same origin, since some are opened only on demand.
func outages(vips []*vip) (list []Outage) {
	if !slices.ContainsFunc(vips, func(v *vip) bool { return !v.hasHealthy() }) {
		return nil
	}
	origins := make(map[string]bool) // and whether each has a healthy port
	for _, v := range vips {
		origins[v.Origin] = origins[v.Origin] || v.hasHealthy()
	}
	nearness := []BackendState{Unready, BackendDrained, Unreachable, Unhealthy, Pending}
	for _, v := range vips {
		if v.hasHealthy() || v.IsElastic() && !v.IsFloating() || origins[v.Origin] && v.closedPorts() > 0 {
			continue
		}
		o := Outage{Key: v.Key, Origin: v.Origin, Shared: len(origins) > 1, Backends: len(v.Backends)}
		for _, b := range v.Backends {
			if j := v.judged[b.Addr]; slices.Index(nearness, j.state) > slices.Index(nearness, o.State) {
				o.Backend, o.State, o.Reason = b.Addr, j.state, j.reason
			}
		}
		list = append(list, o)
	}
	return list
}
