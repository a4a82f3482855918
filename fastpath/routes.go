package fastpath

import (
	"net/netip"

	"github.com/weir-lb/weir/fastpath/internal/cidr"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A route is a Route, with a target for each gateway. At four words, it is passed in registers.
type route struct {
	gateways []flow.Ref
	near     int32
	rank     int32 // one more than the length of its prefix; zero if the table has no answer
}

// A gatewayTarget returns false for a gateway that cannot be used.
type gatewayTarget func(Hop) (flow.Ref, bool)

func newRoutes(list []Route, target gatewayTarget) *cidr.Map[route] {
	routes := make(map[netip.Prefix]route, len(list))
	for _, spec := range list {
		r := route{near: int32(spec.Near)}
		if !spec.Throw {
			r.rank = int32(spec.Prefix.Bits()) + 1
		}
		for _, hop := range spec.Gateways {
			if ref, ok := target(hop); ok {
				r.gateways = append(r.gateways, ref)
			}
		}
		routes[spec.Prefix.Masked()] = r
	}
	return new(cidr.NewMap(routes))
}

// gateway returns the one that a flow keeps to.
func (r route) gateway(hash flow.Hash) (flow.Ref, bool) {
	if len(r.gateways) == 0 {
		return 0, false
	}
	return r.gateways[scale(uint32(hash), len(r.gateways))], true
}

// routing is the kernel's rules and tables.
type routing struct {
	main  cidr.Map[route]
	rules []routeRule
}

type routeRule struct {
	RouteRule
	table *cidr.Map[route]
}

func newRouting(spec Host, target gatewayTarget) routing {
	r := routing{main: *newRoutes(spec.Routes, target)}
	tables := map[int]*cidr.Map[route]{MainTable: &r.main}
	for _, rule := range spec.Rules {
		if tables[rule.Table] == nil {
			tables[rule.Table] = newRoutes(spec.Tables[rule.Table], target)
		}
		r.rules = append(r.rules, routeRule{rule, tables[rule.Table]})
	}
	return r
}

// near returns the interface whose other hosts reach an address without passing here, or zero.
func (r *routing) near(to packet.Endpoint) int { return int(r.main.Find(to).near) }

// find returns the route that the kernel would choose for a packet of its own.
func (r *routing) find(from, to packet.Endpoint) route {
	if len(r.rules) == 0 {
		return r.main.Find(to)
	}
	source, destination := from.AddrPort(), to.AddrPort()
	for i := 0; i < len(r.rules); i++ {
		switch rule := &r.rules[i]; {
		case !rule.matches(to.Protocol(), source, destination):
		case rule.Action == Jump:
			i += rule.Skip
		case rule.Action == Reject:
			return route{}
		default:
			if found := rule.table.Find(to); int(found.rank) > rule.MinBits {
				return found
			}
		}
	}
	return route{}
}

func (r *RouteRule) matches(protocol uint8, from, to netip.AddrPort) bool {
	if r.From.Addr().Is4() != to.Addr().Is4() {
		return false
	}
	has := func(ports PortRange, port uint16) bool {
		return ports == PortRange{} || ports.First <= port && port <= ports.Last
	}
	addresses := r.From.Contains(from.Addr()) && r.To.Contains(to.Addr())
	transport := (r.Protocol == 0 || r.Protocol == protocol) && has(r.FromPorts, from.Port()) && has(r.ToPorts, to.Port())
	return (addresses && transport) != r.Invert
}
