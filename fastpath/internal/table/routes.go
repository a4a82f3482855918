package table

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/cidr"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/spec"
)

// A Route is a spec.Route with a target for each gateway. At four words, it is passed in registers.
type Route struct {
	Gateways []flow.Ref
	Near     int32
	rank     int32 // one more than the length of its prefix; zero if the table has no answer
}

// Gateway returns the one that the flow with a hash keeps to, if the route has any.
func (r Route) Gateway(hash flow.Hash) (flow.Ref, bool) {
	if len(r.Gateways) == 0 {
		return 0, false
	}
	return r.Gateways[Scale(uint32(hash), len(r.Gateways))], true
}

// Routing is the kernel's rules and routing tables.
type Routing struct {
	main  cidr.Map[Route]
	rules []routeRule
}

type routeRule struct {
	spec.RouteRule
	routes *cidr.Map[Route]
}

// A gatewayTarget returns false for a gateway that cannot be used.
type gatewayTarget func(spec.Hop) (flow.Ref, bool)

func newRouting(h spec.Host, target gatewayTarget) Routing {
	r := Routing{main: *newRoutes(h.Routes, target)}
	tables := map[int]*cidr.Map[Route]{spec.MainTable: &r.main}
	for _, rule := range h.Rules {
		if tables[rule.Table] == nil {
			tables[rule.Table] = newRoutes(h.Tables[rule.Table], target)
		}
		r.rules = append(r.rules, routeRule{rule, tables[rule.Table]})
	}
	return r
}

func newRoutes(list []spec.Route, target gatewayTarget) *cidr.Map[Route] {
	routes := make(map[netip.Prefix]Route, len(list))
	for _, want := range list {
		r := Route{Near: int32(want.Near)}
		if !want.Throw {
			r.rank = int32(want.Prefix.Bits()) + 1
		}
		for _, hop := range want.Gateways {
			if ref, ok := target(hop); ok {
				r.Gateways = append(r.Gateways, ref)
			}
		}
		routes[want.Prefix.Masked()] = r
	}
	return new(cidr.NewMap(routes))
}

func sameRouting(a, b spec.Host) bool {
	return sameRoutes(a.Routes, b.Routes) && slices.Equal(a.Rules, b.Rules) && maps.EqualFunc(a.Tables, b.Tables, sameRoutes)
}

func sameRoutes(a, b []spec.Route) bool {
	return slices.EqualFunc(a, b, func(a, b spec.Route) bool {
		return a.Prefix == b.Prefix && a.Near == b.Near && a.Throw == b.Throw && slices.Equal(a.Gateways, b.Gateways)
	})
}

// Near returns the interface whose other hosts reach an address without passing here, or zero.
func (r *Routing) Near(to packet.Endpoint) int { return int(r.main.Find(to).Near) }

// GatewayBack returns the gateway for the replies to a client's packet, if their route has one.
func (r *Routing) GatewayBack(request *packet.Tuple, hash flow.Hash) (flow.Ref, bool) {
	return r.Find(request.Dst(), request.Src()).Gateway(hash)
}

// Find returns the route that the kernel would choose for a packet of its own.
func (r *Routing) Find(from, to packet.Endpoint) Route {
	if len(r.rules) == 0 {
		return r.main.Find(to)
	}
	source, destination := from.AddrPort(), to.AddrPort()
	for i := 0; i < len(r.rules); i++ {
		rule := &r.rules[i]
		if !rule.matches(to.Protocol(), source, destination) {
			continue
		}
		switch rule.Action {
		case spec.Jump:
			i += rule.Skip
		case spec.Reject:
			return Route{}
		case spec.Lookup:
			if found := rule.routes.Find(to); int(found.rank) > rule.MinBits {
				return found
			}
		}
	}
	return Route{}
}

func (r *routeRule) matches(protocol uint8, from, to netip.AddrPort) bool {
	if r.From.Addr().Is4() != to.Addr().Is4() {
		return false
	}
	addresses := r.From.Contains(from.Addr()) && r.To.Contains(to.Addr())
	protocols := r.Protocol == 0 || r.Protocol == protocol
	ports := selects(r.FromPorts, from.Port()) && selects(r.ToPorts, to.Port())
	return (addresses && protocols && ports) != r.Invert
}

func selects(ports spec.PortRange, port uint16) bool {
	return ports == spec.PortRange{} || ports.First <= port && port <= ports.Last
}
