package translate

import (
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/internal/gateway"
	"github.com/weir-lb/weir/k8s/internal/policy"
)

// A Firewall is the firewall of a Service's policy, with the places where the Service can be reached without its address.
type Firewall struct {
	Rules []model.Rule
	// Hosts has its endpoints and its cluster IPs.
	Hosts     map[netip.Addr][]policy.Exposure
	NodePorts []policy.Exposure
}

var ipProtocols = map[model.Protocol]model.IPProtocol{model.TCP: 6, model.UDP: 17}

// exposure is one port of a Service, under another number.
func exposure(port corev1.ServicePort, as uint16) policy.Exposure {
	return policy.Exposure{
		Protocol: ipProtocols[protocolOf(port.Protocol)],
		Ports:    model.PortRange{First: uint16(port.Port), Last: uint16(port.Port)}, First: as,
	}
}

// ReadFirewall finds where a Service's rules apply. The Service is nil if it is not known.
func ReadFirewall(
	rules []model.Rule, ranges []model.Key, s *corev1.Service, endpoints []*discoveryv1.EndpointSlice,
) *Firewall {
	f := &Firewall{Rules: rules, Hosts: make(map[netip.Addr][]policy.Exposure)}
	if s == nil {
		return f
	}
	add := func(addr netip.Addr, e policy.Exposure) {
		if addr.IsValid() && !slices.Contains(f.Hosts[addr], e) {
			f.Hosts[addr] = append(f.Hosts[addr], e)
		}
	}
	t := &translation{Service: Service{Service: s, Slices: endpoints}}
	for _, port := range s.Spec.Ports {
		if exposure(port, 0).Protocol == 0 {
			continue
		}
		if port.NodePort != 0 {
			f.NodePorts = append(f.NodePorts, exposure(port, uint16(port.NodePort)))
		}
		for _, text := range s.Spec.ClusterIPs {
			addr, _ := netip.ParseAddr(text) // a headless Service has none
			add(addr, exposure(port, uint16(port.Port)))
		}
		v4 := t.endpoints(netip.IPv4Unspecified(), port)
		v6 := t.endpoints(netip.IPv6Unspecified(), port)
		for _, e := range slices.Concat(v4, v6) {
			add(e.addr.Addr(), exposure(port, e.addr.Port()))
			for _, key := range ranges {
				add(e.addr.Addr(), policy.Exposure{
					Protocol: ipProtocols[key.Protocol],
					Ports:    portsOf(key),
					First:    key.Addr.Port(),
				})
			}
		}
	}
	return f
}

func portsOf(key model.Key) model.PortRange {
	if key.IsElastic() {
		return model.PortRange{First: 1, Last: 65535}
	}
	return model.PortRange{First: key.Addr.Port(), Last: max(key.Addr.Port(), key.LastPort)}
}

// NodeAddrs returns the addresses that have node ports.
func (c *Cluster) NodeAddrs() map[netip.Addr]bool {
	nodes := make(map[netip.Addr]bool)
	for _, node := range c.Nodes {
		nodes[node.V4] = true
		nodes[node.V6] = true
	}
	return nodes
}

// Covers reports whether f, which may be nil, might apply to a VIP's backends.
func (f *Firewall) Covers(v model.VIP, nodes map[netip.Addr]bool) bool {
	return f != nil && slices.ContainsFunc(v.Backends, func(b model.Backend) bool {
		return len(f.NodePorts) > 0 && nodes[b.Addr.Addr()] || f.Hosts[b.Addr.Addr()] != nil
	})
}

// routeFlowPolicy holds a listener to the firewalls of all the Services that its route gives
// traffic to. A firewall judges a flow before a backend is chosen, so a client must pass each.
func (t *translation) routeFlowPolicy(name string, key model.Key, services []gateway.Backend) *model.FlowPolicy {
	var firewalls [][]model.Rule
	for _, service := range services {
		if f := t.Firewalls[service.Name.String()]; f != nil && service.Service != nil && service.Weight > 0 {
			firewalls = append(firewalls, policy.Confine(f.Rules, exposure(service.Port, key.Addr.Port())))
		}
	}
	return t.join(model.VIP{Key: key, Mode: t.method.Mode()}, name, firewalls)
}

// elasticFlowPolicy adds to an ElasticIP's own firewall those of the Services that its VIPs lead to.
func (t *translation) elasticFlowPolicy(vips []model.VIP) *model.FlowPolicy {
	t.UsesNodes = true // a backend may turn out to be one, after a Service has got a firewall
	if len(t.Firewalls) == 0 {
		return vips[0].FlowPolicy
	}
	nodes := t.NodeAddrs()
	var firewalls [][]model.Rule
	for _, service := range slices.Sorted(maps.Keys(t.Firewalls)) {
		f := t.Firewalls[service]
		for _, e := range f.exposedBy(vips, nodes) {
			firewalls = append(firewalls, policy.Confine(f.Rules, e))
		}
	}
	return t.join(vips[0], vips[0].Origin, firewalls)
}

// exposedBy lists the Service's ports that VIPs lead to, under the VIPs' numbers.
func (f *Firewall) exposedBy(vips []model.VIP, nodes map[netip.Addr]bool) (list []policy.Exposure) {
	for _, v := range vips {
		for _, b := range v.Backends {
			inside := f.Hosts[b.Addr.Addr()]
			if nodes[b.Addr.Addr()] {
				inside = slices.Concat(inside, f.NodePorts)
			}
			for _, e := range inside {
				outside, reached := through(v.Key, b.Addr.Port(), e)
				if reached && !slices.Contains(list, outside) {
					list = append(list, outside)
				}
			}
		}
	}
	return list
}

// through returns the part of a backend's exposure that a VIP reaches. A port of zero is whichever the client asks for.
func through(key model.Key, port uint16, e policy.Exposure) (policy.Exposure, bool) {
	reached := model.PortRange{First: port, Last: port}
	if port == 0 {
		reached = portsOf(key)
	}
	first := max(reached.First, e.First)
	last := min(reached.Last, e.First+e.Ports.Last-e.Ports.First)
	shift := e.Ports.First - e.First
	outside := policy.Exposure{
		Protocol: e.Protocol, Ports: model.PortRange{First: first + shift, Last: last + shift},
		First: portsOf(key).First + first - reached.First,
	}
	sameProtocol := key.Protocol == model.All || ipProtocols[key.Protocol] == e.Protocol
	return outside, first <= last && sameProtocol
}

// join returns v's flow policy, held to further firewalls. If they do not fit in one, it lets nobody in.
func (t *translation) join(v model.VIP, name string, firewalls [][]model.Rule) *model.FlowPolicy {
	if len(firewalls) == 0 {
		return v.FlowPolicy
	}
	joined := model.FlowPolicy{Name: name}
	if v.FlowPolicy != nil {
		joined = *v.FlowPolicy
	}
	own := joined.Firewall
	rules, fits := policy.Intersect(own, firewalls...)
	joined.Firewall = rules
	if !fits || !fitsModel(rules) {
		t.problem("the firewalls of the Services behind %s are too large to join, so nobody is let in; shorten them",
			v.Key)
		joined.Firewall, _ = policy.Intersect(own, policy.DenyAll())
	}
	return &joined
}

// fitsModel reports whether rules, each of which is valid in its place, are within the limits of one firewall.
func fitsModel(rules []model.Rule) bool {
	problems := (&model.FlowPolicy{Firewall: rules}).Validate(model.FullNAT)
	return !slices.ContainsFunc(problems, func(p model.Problem) bool { return p.Field == "firewall" })
}
