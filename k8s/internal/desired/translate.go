package desired

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/internal/policy"
	"github.com/weir-lb/weir/k8s/internal/store"
	"github.com/weir-lb/weir/k8s/internal/translate"
	"github.com/weir-lb/weir/k8s/internal/watch"
)

// translate returns nil for an object of which there is nothing to serve or to say.
func (s *State) translate(origin string) *store.Service {
	if e := s.cache.ElasticIPs.Get(origin); e != nil {
		last := s.services.last(origin, e)
		return s.newService(origin, e, s.cluster.ElasticIP(e, last.Addrs))
	}
	if g := s.cache.Gateways.Get(origin); g != nil {
		return s.translateGateway(origin, g)
	}
	if service := s.cache.Services.Get(origin); service != nil {
		return s.translateService(origin, service)
	}
	delete(s.loggedPolicies, origin)
	return nil
}

func (s *State) translateService(origin string, service *corev1.Service) *store.Service {
	last := s.services.last(origin, service)
	settings, invalid := s.readPolicy(origin, last.VIPs)
	result := s.cluster.Service(translate.Service{
		Service: service,
		Slices:  s.cache.Slices(origin),
		Policy:  settings,
		Served:  last.Addrs,
	})
	next := s.newService(origin, service, result)
	if next != nil {
		s.logPolicies(origin, invalid)
	}
	return next
}

func (s *State) translateGateway(origin string, g *gw.Gateway) *store.Service {
	last := s.services.last(origin, g)
	policyOf := func(service types.NamespacedName, listener model.Key) policy.Settings {
		// The controller tells the tenant if the policy is invalid.
		settings, _ := s.readPolicy(service.String(), vipsOf(last, service.String(), listener))
		return settings
	}
	result := s.cluster.Gateway(translate.Gateway{
		Gateway: g,
		Cluster: s.cache,
		Routes:  s.cache.Routes(origin),
		Slices:  s.cache.AllSlices,
		Policy:  policyOf,
		Served:  last.Addrs,
	})
	return s.newService(origin, g, result)
}

// vipsOf returns the VIPs of a Gateway that were a labelled Service's:
// those with its flow policy, and the listener's if that had none.
func vipsOf(last translate.Result, service string, listener model.Key) (vips []model.VIP) {
	for _, v := range last.VIPs {
		hasItsPolicy := v.FlowPolicy != nil && v.FlowPolicy.Name == service
		wasOpen := v.FlowPolicy == nil && v.Key == listener && slices.Contains(last.Uses, service)
		if hasItsPolicy || wasOpen {
			vips = append(vips, v)
		}
	}
	return vips
}

// gatewaysUsing returns the Gateways that lead to one of the Services, or all of them.
func (s *State) gatewaysUsing(services watch.Set, all bool) (origins watch.Set) {
	for _, g := range s.cache.Gateways.All() {
		origin := watch.GatewayOrigin(g)
		old := s.services.byOrigin[origin]
		uses := old != nil && slices.ContainsFunc(old.Uses, func(service string) bool { return services[service] })
		if all || uses {
			origins.Add(origin)
		}
	}
	return origins
}

func (s *State) newService(origin string, object metav1.Object, result translate.Result) *store.Service {
	if len(result.Addrs) == 0 && len(result.Problems) == 0 {
		return nil
	}
	return &store.Service{
		Origin:  origin,
		Created: object.GetCreationTimestamp().Time,
		Result:  s.cluster.ApplyPoolRoutes(result, s.services.last(origin, object)),
	}
}
