// Package elastic reads ElasticIPs, and finds the addresses behind them. It is pure, and knows nothing of pools.
package elastic

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// Kind is the kind of an ElasticIP. In an origin it stands where a Service has its namespace.
const Kind = "ElasticIP"

// Origin returns the origin of an ElasticIP's VIPs.
func Origin(name string) string { return Kind + "/" + name }

// Reserves reports whether rules leave the address unused.
func Reserves(rules *v1alpha1.ElasticRules) bool {
	return rules == nil || rules.Floating == nil && len(rules.Forwards) == 0 && rules.Egress == nil
}

// Read returns what an object's status says to serve. Timing fills what its probes leave out.
func Read(object *v1alpha1.ElasticIP, timing model.Timing) (model.ElasticIP, error) {
	var r spec.Reader
	s := object.Status
	rules := cmp.Or(s.Applied, new(v1alpha1.ElasticRules))
	e := read(&r, object.Name, v1alpha1.IP(s.Address).Addr(), rules, s.Inside.Pods, timing)
	e.Floating = v1alpha1.IP(s.Inside.Target).Addr()
	e.Egress.Sources = spec.List(&r, "egress.sourceCIDRs", s.Inside.Sources, model.ParsePrefix)
	if len(r) == 0 {
		r.AddAll(model.Change{VIPs: e.VIPs()}.Validate())
	}
	return e, r.Err()
}

// Check says what is wrong with rules for an address.
func Check(rules *v1alpha1.ElasticRules, addr netip.Addr) error {
	var r spec.Reader
	e := read(&r, "", addr, rules, nil, model.DefaultTiming())
	if f := rules.Floating; f != nil && f.Pod != nil {
		e.Egress.On = true // the pod's flows will leave from it, though the pod's address is not known here
	}
	if Reserves(rules) && e.FlowPolicy != nil {
		r.Add("forwards", "is missing, as are floating and egress, so firewall, "+
			"bandwidth and flowLog have no effect; remove them")
	}
	if len(r) == 0 {
		e.VRRPGroup = 0 // whether the group exists is up to another object
		r.AddAll(e.Validate())
	}
	return r.Err()
}

func read(
	r *spec.Reader, name string, addr netip.Addr, rules *v1alpha1.ElasticRules,
	pods []v1alpha1.SelectedPod, timing model.Timing,
) model.ElasticIP {
	e := model.ElasticIP{
		Addr: addr, Origin: Origin(name), FlowPolicy: r.FlowPolicy(Origin(name), rules.Guard),
		VRRPGroup: int(rules.VRRPInstance),
		Route: model.RouteOptions{
			Communities: spec.List(r, "bgpCommunities", rules.BGPCommunities, model.ParseCommunity),
			Peers:       r.Peers("bgpPeers", rules.BGPPeers),
		},
	}
	if f := rules.Floating; f != nil {
		e.Floating = f.Target.Addr()
	}
	if x := rules.Egress; x != nil {
		e.Egress = model.Egress{
			On: true, Sources: spec.List(r, "egress.sourceCIDRs", x.SourceCIDRs, model.ParsePrefix),
			Destinations: spec.List(r, "egress.destinationCIDRs", x.DestinationCIDRs, model.ParsePrefix),
		}
		for i, s := range x.Selectors {
			r.Within(fmt.Sprintf("egress.selectors[%d]", i), func() { readSelector(r, s) })
		}
	}
	for i, f := range rules.Forwards {
		r.Within(fmt.Sprintf("forwards[%d]", i), func() {
			v := forward(r, addr, f, timing)
			own := slices.DeleteFunc(slices.Clone(pods), func(p v1alpha1.SelectedPod) bool { return int(p.Forward) != i })
			v.Backends = backends(r, v.Key, f.Backends, own)
			e.Forwards = append(e.Forwards, v)
		})
	}
	return e
}

// forward maps a forward's fields to those of a VIP.
func forward(r *spec.Reader, addr netip.Addr, f v1alpha1.Forward, timing model.Timing) model.VIP {
	v := model.VIP{
		Key: model.Key{
			Addr:     netip.AddrPortFrom(addr, uint16(f.Port)),
			Protocol: cmp.Or(model.Protocol(spec.Word(f.Protocol)), model.TCP),
		},
		Mode: cmp.Or(model.Mode(spec.Word(f.Mode)), model.FullNAT), Algorithm: r.Algorithm(f.Algorithm),
	}
	if f.PortEnd != f.Port {
		v.LastPort = uint16(f.PortEnd)
	}
	v.HealthCheck = r.HealthCheck(cmp.Or(f.HealthCheck, new(v1alpha1.HealthCheck)), timing).WithDefaults(v.Protocol)
	v.HealthCheck.Implicit = f.HealthCheck == nil && v.HealthCheck.Type != model.ProbeNone
	if spec.Word(f.SessionAffinity) == "clientip" {
		v.Affinity = r.Duration("sessionAffinityTimeout", string(f.SessionAffinityTimeout), model.DefaultAffinity,
			time.Second, 24*time.Hour)
	} else if f.SessionAffinityTimeout != "" {
		r.Add("sessionAffinityTimeout", "has no effect without sessionAffinity: clientIP")
	}
	return v
}

// backends puts the addresses first, so that they keep their indexes in the model's messages as far as can be.
func backends(
	r *spec.Reader, key model.Key, specs []v1alpha1.Backend, pods []v1alpha1.SelectedPod,
) (list []model.Backend) {
	one := func(b v1alpha1.Backend, addr string) model.Backend {
		port := uint16(b.Port)
		if port == 0 && key.LastPort == 0 {
			port = key.Addr.Port()
		}
		return model.Backend{
			Addr:   netip.AddrPortFrom(spec.Parse(r, "address", addr, model.ParseAddr), port),
			Weight: int(cmp.Or(b.Weight, 1)),
		}
	}
	seen := make(map[netip.AddrPort]bool)
	for i, b := range specs {
		r.Within(fmt.Sprintf("backends[%d]", i), func() {
			switch {
			case b.Address == "":
				readSelector(r, b.Pods)
			case b.Pods != v1alpha1.Pods{}:
				r.Add("address", "cannot stand beside selectors; give each a backend of its own")
			default:
				backend := one(b, string(b.Address))
				list = append(list, backend)
				seen[backend.Addr] = true
			}
		})
	}
	for _, pod := range pods {
		if pod.Backend < 0 || int(pod.Backend) >= len(specs) {
			continue
		}
		b := one(specs[pod.Backend], pod.Address)
		b.Readiness, b.Reason = readiness(pod)
		if !seen[b.Addr] && len(list) < model.MaxVIPBackends {
			list = append(list, b)
			seen[b.Addr] = true
		}
	}
	return list
}

func readiness(pod v1alpha1.SelectedPod) (model.Readiness, string) {
	switch {
	case pod.Terminating && pod.Ready:
		return model.Draining, "the pod is terminating"
	case pod.Terminating:
		return model.Leaving, "the pod is terminating, and no longer serves"
	case pod.Ready:
		return model.Ready, ""
	}
	return model.Unready, "the pod is not ready"
}

// Families returns the address families in which an object would take an address, the best first.
// An edit must not cost it its address, so that counts for more than the addresses in its rules.
func Families(object *v1alpha1.ElasticIP) []string {
	s := object.Spec
	hint := cmp.Or(s.IPFamily, string(s.Address), object.Status.Address, firstAddressIn(s.ElasticRules))
	switch {
	case hint == "":
		return []string{"IPv4", "IPv6"}
	case spec.Word(hint) == "ipv6" || strings.Contains(hint, ":"):
		return []string{"IPv6"}
	}
	return []string{"IPv4"}
}

func firstAddressIn(rules v1alpha1.ElasticRules) string {
	var texts []string
	if rules.Floating != nil {
		texts = append(texts, string(rules.Floating.Target))
	}
	if rules.Egress != nil {
		for _, cidr := range slices.Concat(rules.Egress.SourceCIDRs, rules.Egress.DestinationCIDRs) {
			texts = append(texts, string(cidr))
		}
	}
	for _, f := range rules.Forwards {
		for _, b := range f.Backends {
			texts = append(texts, string(b.Address))
		}
	}
	return cmp.Or(texts...)
}
