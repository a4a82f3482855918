package config

import (
	"net/netip"

	"github.com/weir-lb/weir/ctrl/model"
)

func readElasticIP(v value, timing model.Timing) []expanded {
	var (
		e        model.ElasticIP
		guard    model.FlowPolicy
		forwards *value
	)
	given := v.fields(withGuard(keys{
		"address":  into(&e.Addr, address),
		"floating": func(v value) { v.require(v.fields(keys{"target": into(&e.Floating, address)}), "target") },
		"forwards": func(v value) { forwards = &v }, // last, since they need the address
		"egress": func(v value) {
			e.Egress.On = true
			v.require(v.filled(keys{"sourceCIDRs": someInto(&e.Egress.Sources, subnet), "destinationCIDRs": someInto(&e.Egress.Destinations, subnet)}), "sourceCIDRs")
		},
		"vrrpInstance":   into(&e.VRRPGroup, groupID),
		"bgpCommunities": listInto(&e.Route.Communities, model.ParseCommunity),
		"bgpPeers":       listInto(&e.Route.Peers, address),
	}, &guard))
	v.require(given, "address")
	v.vips++

	origins := []origin{{v.path, v.key("address")}}
	if forwards != nil {
		forwards.items(func(v value) {
			for _, f := range readForward(v, e.Addr, timing) {
				e.Forwards, origins = append(e.Forwards, f.vip), append(origins, f.origin)
			}
		})
	}
	if e.FlowPolicy = named(guard, e.Addr.String()); e.FlowPolicy != nil && !given["floating"] && !given["egress"] && len(e.Forwards) == 0 {
		v.fail("has no floating, forwards or egress, so its firewall, bandwidth and flowLog have no effect; remove them")
	}
	var list []expanded
	for i, vip := range e.VIPs() {
		list = append(list, expanded{vip, origins[i]})
	}
	return list
}

// readForward reads what a VIP has, but for what its elastic address gives it.
func readForward(v value, addr netip.Addr, timing model.Timing) []expanded {
	r := newVIPReader(timing)
	r.addr = addr
	list := r.expand(v, v.fields(r.keys()))
	v.failed[v.key("address")] = true // which is reported where it stands
	return list
}
