package translate

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	api "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/gateway"
	"github.com/weir-lb/weir/k8s/internal/policy"
)

// A Gateway is one, with what belongs to it.
type Gateway struct {
	*api.Gateway
	Cluster gateway.Cluster
	Routes  []*gateway.Route
	Slices  func(service types.NamespacedName) []*discoveryv1.EndpointSlice
	// Policy returns that of a Service which has attached itself to a listener.
	Policy func(service types.NamespacedName, listener model.Key) policy.Settings
	Served []netip.Addr
}

// Granted reports whether the controller has given a Gateway addresses.
func Granted(g *api.Gateway) bool {
	return meta.FindStatusCondition(g.Status.Conditions, v1alpha1.ConditionForwarding) != nil
}

// Gateway serves the addresses that the controller has granted.
func (c *Cluster) Gateway(g Gateway) Result {
	if !Granted(g.Gateway) || g.DeletionTimestamp != nil {
		return Result{}
	}
	reason := meta.FindStatusCondition(g.Status.Conditions, v1alpha1.ConditionForwarding).Reason
	method, known := policy.Named(v1alpha1.Forwarding(reason))
	t := &translation{Cluster: c, Service: Service{Served: g.Served}, method: method}
	if !known {
		t.problem("this version of Weir cannot forward by %q; upgrade the appliance", reason)
		return t.Result
	}
	listeners := gateway.Listeners(g.Cluster, g.Gateway, g.Routes)
	for _, a := range g.Status.Addresses {
		addr, admitted := t.admit(a.Value)
		for _, l := range listeners {
			if admitted && l.Refusal.Reason == "" && t.hasRoom() {
				t.listen(g, addr, l)
			}
		}
	}
	return t.Result
}

func (t *translation) listen(g Gateway, addr netip.Addr, l *gateway.Listener) {
	key := model.Key{Addr: netip.AddrPortFrom(addr, uint16(l.Port)), Protocol: model.Protocol(strings.ToLower(string(l.Protocol)))}
	v, open := model.VIP{Key: key, Mode: t.method.Mode(), HealthCheck: model.HealthCheck{Timing: t.Timing}.WithDefaults(key.Protocol)}, true
	if t.Policy = (policy.Settings{}); !t.Probes {
		v.HealthCheck.Type = model.ProbeNone
	}
	v.HealthCheck.Implicit = v.HealthCheck.Type != model.ProbeNone
	var (
		shares         = l.Resolve(g.Cluster)
		weighed        []weighed
		total, refused float64
	)
	for _, share := range shares {
		var backends []model.Backend
		if t.Uses = append(t.Uses, share.Name.String()); share.Service != nil {
			part := &translation{Cluster: t.Cluster, Service: Service{Service: share.Service, Slices: g.Slices(share.Name)}, method: t.method}
			part.UsesNodes = t.method.ToNodePorts() && share.Port.NodePort != 0
			if l.Routes[0].Kind == "Service" { // which has the listener to itself
				t.Policy = g.Policy(share.Name, key)
				v, open = part.attached(key, share.Port, t.Policy)
			}
			backends, t.UsesNodes = part.backends(addr, share.Port), t.UsesNodes || part.UsesNodes
			for _, problem := range part.Problems {
				t.problem("Service %s: %s", share.Name, problem)
			}
		}
		if total += float64(share.Weight); !slices.ContainsFunc(backends, func(b model.Backend) bool { return b.Readiness.Serves() }) {
			refused += float64(share.Weight)
		} else if len(shares) > 1 {
			lastResort(backends)
		}
		weighed = append(weighed, weigh(backends, share.Weight)...)
	}
	if refused < total {
		v.RefusedShare = refused / total
	}
	v.Origin = gateway.Origin(types.NamespacedName{Namespace: g.Namespace, Name: g.Name})
	if len(shares) > 0 && l.Routes[0].Kind != "Service" {
		v.FlowPolicy = t.routeGuard(v.Origin+"/"+string(l.Name), key, shares)
	}
	if v.Group, v.Backends = v.Origin, merge(weighed); open {
		t.serve(v)
	}
}

// attached is common for a Service that has the gateway labels. The address is the Gateway's, and so are its route and its mode.
func (t *translation) attached(key model.Key, port corev1.ServicePort, p policy.Settings) (model.VIP, bool) {
	p.Route = model.RouteOptions{}
	t.Policy = p
	v, open := t.common()
	v.Key, v.FlowPolicy = key, t.guard()
	v.HealthCheck = t.probe(v, port)
	return v, open
}

// lastResort has a Service keep its share while all its endpoints terminate, where any other Service's ready one would take it.
func lastResort(backends []model.Backend) {
	if slices.ContainsFunc(backends, func(b model.Backend) bool { return b.Readiness == model.Ready }) {
		return
	}
	for i, b := range backends {
		if b.Readiness == model.Draining {
			backends[i].Readiness, backends[i].Reason = model.Ready, ""
		}
	}
}

type weighed struct {
	model.Backend
	weight float64
}

// weigh divides a Service's weight among those of its backends that are ready.
func weigh(backends []model.Backend, weight int) (list []weighed) {
	sum := 0
	for _, b := range backends {
		if b.Readiness == model.Ready {
			sum += b.Weight
		}
	}
	for _, b := range backends {
		if weight == 0 {
			b.Readiness, b.Reason = model.Unready, "its Service has the weight 0 in the route"
		}
		list = append(list, weighed{b, float64(weight*b.Weight) / float64(cmp.Or(sum, len(backends)))})
	}
	return list
}

// merge adds up the weights of a pod that is behind several Services, and scales all to the model's range.
func merge(all []weighed) (list []model.Backend) {
	slices.SortStableFunc(all, func(a, b weighed) int { return cmp.Or(a.Addr.Compare(b.Addr), better(a.Readiness, b.Readiness)) })
	var (
		distinct []weighed
		heaviest = math.SmallestNonzeroFloat64
	)
	for _, b := range all {
		if last := len(distinct) - 1; last < 0 || distinct[last].Addr != b.Addr {
			distinct = append(distinct, b)
		} else if distinct[last].Readiness == b.Readiness {
			distinct[last].weight += b.weight
		}
		heaviest = max(heaviest, distinct[len(distinct)-1].weight)
	}
	for _, b := range distinct {
		b.Weight = max(int(math.Round(b.weight/heaviest*model.MaxWeight)), 1)
		list = append(list, b.Backend)
	}
	return list
}
