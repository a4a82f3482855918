// Package translate turns a Service and what belongs to it, an ElasticIP or a Gateway into VIPs. It is
// pure: it knows nothing of watches, of other Services, or of the machine.
package translate

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/policy"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

// A Cluster is what all Services have in common.
type Cluster struct {
	Class        string
	BackendCIDRs []netip.Prefix // empty for any
	Probes       bool           // where no policy asks for one
	Timing       model.Timing

	Pools []*pool.Pool
	Nodes map[string]Node
	// Firewalls holds those of all policies, by their Services.
	Firewalls map[string]*Firewall
}

// A Service is one, with what belongs to it.
type Service struct {
	*corev1.Service
	Slices []*discoveryv1.EndpointSlice
	Policy policy.Settings
	// Served lists the addresses that it had last time. They outlast their pool.
	Served []netip.Addr
}

// A Result is valid. What would not have been is left out, and among the Problems.
type Result struct {
	Addrs    []netip.Addr
	VIPs     []model.VIP
	Problems []string
	// UsesNodes says that the backends are nodes.
	UsesNodes bool
	// OperatorCommunities lists the communities that are the operator's, and no policy's.
	OperatorCommunities []model.Community
	// Uses lists the Services behind a Gateway.
	Uses []string
	// OutsidePools says that an address is left out, since no pool has it.
	OutsidePools bool
}

func (r *Result) problem(format string, args ...any) {
	if message := fmt.Sprintf(format, args...); !slices.Contains(r.Problems, message) {
		r.Problems = append(r.Problems, message)
	}
}

type translation struct {
	*Cluster
	Service
	Result
	method policy.Method
	size   int
}

// Ports multiply endpoints and source ranges, so a few small objects could otherwise fill the memory.
const maxSize = 50_000

// Translate serves what the controller has granted in the status, which tenants cannot write.
func (c *Cluster) Translate(s Service) Result {
	granted := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionForwarding)
	if granted == nil || s.Spec.Type != corev1.ServiceTypeLoadBalancer || s.DeletionTimestamp != nil {
		return Result{}
	}
	method, known := policy.Named(v1alpha1.Forwarding(granted.Reason))
	t := &translation{Cluster: c, Service: s, method: method}
	switch class := s.Spec.LoadBalancerClass; {
	case class != nil && *class != c.Class:
		t.problem("the controller serves its class, %s, and this appliance serves %s; set kubernetes.loadBalancerClass", *class, c.Class)
		return t.Result
	case !known:
		t.problem("this version of Weir cannot forward by %q; upgrade the appliance", granted.Reason)
		return t.Result
	}
	t.UsesNodes = method.ToNodePorts() || method.Mode().IsDSR()

	common, ok := t.common()
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		addr, admitted := t.admit(ingress.IP)
		first := len(t.VIPs)
		for _, port := range s.Spec.Ports {
			if ok && admitted && slices.Contains(ingress.Ports, corev1.PortStatus{Port: port.Port, Protocol: port.Protocol}) {
				t.add(common, addr, port)
			}
		}
		t.addRanges(t.VIPs[first:])
	}
	guard := t.guard()
	for i := range t.VIPs {
		t.VIPs[i].FlowPolicy = guard
	}
	return t.Result
}

// guard leaves out what the policy could not know to be impossible, since the mode is the chart's.
func (t *translation) guard() *model.FlowPolicy {
	g := t.Policy.Guard
	if g == nil {
		return nil
	}
	if problems := g.Validate(t.method.Mode()); len(problems) > 0 {
		t.problem("the policy's bandwidth is not limited: %v", problems[0])
		return &model.FlowPolicy{Name: g.Name, Firewall: g.Firewall, FlowLog: g.FlowLog}
	}
	return g
}

func (t *translation) admit(text string) (netip.Addr, bool) {
	addr, _ := netip.ParseAddr(text) // no pool has the zero address
	if slices.Contains(t.Addrs, addr) {
		return addr, false
	}
	if !slices.Contains(t.Served, addr) && !slices.ContainsFunc(t.Pools, func(p *pool.Pool) bool { return p.Contains(addr) }) {
		t.problem("no AddressPool offers %q, so it is not served; add it to a pool", text)
		t.OutsidePools = true
		return addr, false
	}
	t.Addrs = append(t.Addrs, addr)
	return addr, true
}

// common returns what all the Service's VIPs share.
func (t *translation) common() (model.VIP, bool) {
	name := t.Namespace + "/" + t.Name
	v := model.VIP{
		Mode: t.method.Mode(), Origin: name, Group: name, Route: t.Policy.Route,
		Algorithm: t.Policy.Balancing.Algorithm, MaxConnections: t.Policy.Balancing.MaxConnections,
	}
	if t.Spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		if v.Affinity = model.DefaultAffinity; t.method.ToNodePorts() && v.Mode == model.FullNAT {
			t.problem("with sessionAffinity, each node takes the appliance for one client and sends it to one pod; use backends: pods, or mode: dsr")
		}
		if c := t.Spec.SessionAffinityConfig; c != nil && c.ClientIP != nil && c.ClientIP.TimeoutSeconds != nil {
			v.Affinity = time.Duration(*c.ClientIP.TimeoutSeconds) * time.Second
		}
	}

	ranges := t.Spec.LoadBalancerSourceRanges
	if legacy := strings.TrimSpace(t.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]); len(ranges) == 0 && legacy != "" {
		ranges = strings.Split(legacy, ",")
	}
	for _, text := range ranges {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil || prefix.Addr().Is4In6() {
			t.problem("the source range %.60q is not one such as 192.0.2.0/24, so it lets nobody in", text)
			continue
		}
		v.SourceRanges = append(v.SourceRanges, prefix.Masked())
	}
	return v, len(ranges) == 0 || len(v.SourceRanges) > 0
}

func (t *translation) add(v model.VIP, addr netip.Addr, port corev1.ServicePort) {
	if !t.hasRoom() {
		return
	}
	v.Key = model.Key{Addr: netip.AddrPortFrom(addr, uint16(port.Port)), Protocol: model.Protocol(strings.ToLower(string(port.Protocol)))}
	if len(v.SourceRanges) > 0 && !slices.ContainsFunc(v.SourceRanges, func(p netip.Prefix) bool { return p.Addr().Is4() == addr.Is4() }) {
		t.problem("no source range is in the family of %s, so nobody can reach that; add one", addr)
	}
	v.HealthCheck, v.Backends = t.probe(v, port), t.backends(addr, port)
	t.serve(v)
}

// addRanges sends each of the policy's ranges to the pods of one of the address's ports, with that port's probe.
func (t *translation) addRanges(ports []model.VIP) {
	switch {
	case len(ports) == 0 || len(t.Policy.Balancing.Ranges) == 0:
		return
	case t.UsesNodes:
		t.problem("the policy's portRanges are not served, since nodes pass on only the Service's ports; use backends: pods")
		return
	case meta.FindStatusCondition(t.Status.Conditions, v1alpha1.ConditionShared) != nil:
		t.problem("the policy's portRanges are not served, since the address is shared; give the Service its own")
		return
	}
	for _, key := range t.Policy.Balancing.Ranges {
		v := ports[max(slices.IndexFunc(ports, func(v model.VIP) bool { return v.Protocol == key.Protocol }), 0)]
		key.Addr = netip.AddrPortFrom(v.Addr.Addr(), key.Addr.Port())
		v.Key, v.Backends = key, slices.Clone(v.Backends)
		if h := &v.HealthCheck; h.Type != model.ProbeNone && h.Port == 0 && len(v.Backends) > 0 {
			if h.Port = v.Backends[0].Addr.Port(); slices.ContainsFunc(v.Backends, func(b model.Backend) bool { return b.Addr.Port() != h.Port }) {
				*h = model.HealthCheck{Type: model.ProbeNone, Timing: h.Timing} // the pods differ in a named port
			}
		}
		for i, b := range v.Backends {
			v.Backends[i].Addr = netip.AddrPortFrom(b.Addr.Addr(), 0)
		}
		if v.Backends = slices.CompactFunc(v.Backends, func(a, b model.Backend) bool { return a.Addr == b.Addr }); t.hasRoom() {
			t.serve(v)
		}
	}
}

func (t *translation) hasRoom() bool {
	if t.size >= maxSize {
		t.problem("it has more than %d backends and source ranges, counted once for each port, so its last ports are not served; split it", maxSize)
	}
	return t.size < maxSize
}

func (t *translation) serve(v model.VIP) {
	if v.RateLimit, v.Timeouts = t.Policy.RateLimit, t.Policy.Balancing.Timeouts; v.Protocol != model.TCP {
		v.RateLimit, v.Timeouts.HalfClosed = nil, 0
	}
	if problems := (model.Change{VIPs: []model.VIP{v}}).Validate(); len(problems) > 0 {
		t.problem("%s is not served: %v", v.Key, problems[0])
		return
	}
	t.VIPs, t.size = append(t.VIPs, v), t.size+1+len(v.Backends)+len(v.SourceRanges)
}
