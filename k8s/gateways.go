package k8s

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	api "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/internal/gateway"
	"github.com/weir-lb/weir/k8s/internal/translate"
)

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=gateways;tcproutes;udproutes;referencegrants,verbs=list;watch

// surroundings is what only Gateways need. It is watched from when there is one of Weir's.
// The other Services are also watched once an ElasticIP may have to heed their firewalls.
type surroundings struct {
	tcpRoutes      store[*api.TCPRoute]
	udpRoutes      store[*api.UDPRoute]
	grants         store[*api.ReferenceGrant]
	namespaces     store[*corev1.Namespace]
	otherServices  store[*corev1.Service]
	headlessSlices store[*discoveryv1.EndpointSlice]
}

func originOf(g *api.Gateway) string {
	return gateway.Origin(types.NamespacedName{Namespace: g.Namespace, Name: g.Name})
}

func (s *Source) optional(name string, none runtime.Object) *resource {
	return &resource{client: s.clients.gateway, name: name, absent: none, optional: true}
}

func (s *Source) watchGateways(ctx context.Context) error {
	return kind[*api.Gateway]{resource: s.optional("gateways", &api.GatewayList{}), example: &api.Gateway{}, note: (*batch).service, key: originOf}.start(ctx, s, &s.watches.gateways)
}

// watchSurroundings does nothing while they are not needed, or once they are watched.
func (s *Source) watchSurroundings(ctx context.Context) error {
	w := &s.watches
	if w.namespaces.indexer != nil {
		return nil
	}
	if !slices.ContainsFunc(w.gateways.all(), translate.Granted) {
		if w.otherServices.indexer == nil && w.mayExposeServices() {
			return s.watchOtherServices(ctx)
		}
		return nil
	}
	all := func(b *batch, _ string) { b.gateways = true }
	return errors.Join(
		kind[*api.TCPRoute]{
			resource: s.optional("tcproutes", &api.TCPRouteList{}), example: &api.TCPRoute{}, parents: func(r *api.TCPRoute) []string { return gateway.TCP(r).Origins() },
		}.start(ctx, s, &w.tcpRoutes),
		kind[*api.UDPRoute]{
			resource: s.optional("udproutes", &api.UDPRouteList{}), example: &api.UDPRoute{}, parents: func(r *api.UDPRoute) []string { return gateway.UDP(r).Origins() },
		}.start(ctx, s, &w.udpRoutes),
		kind[*api.ReferenceGrant]{
			resource: s.optional("referencegrants", &api.ReferenceGrantList{}), example: &api.ReferenceGrant{}, note: all, key: (*api.ReferenceGrant).GetNamespace,
		}.start(ctx, s, &w.grants),
		kind[*corev1.Namespace]{
			resource: &resource{client: s.clients.core, name: "namespaces"}, example: &corev1.Namespace{}, note: all, key: (*corev1.Namespace).GetName,
		}.start(ctx, s, &w.namespaces),
		s.watchOtherServices(ctx),
	)
}

// watchOtherServices does nothing once they are watched.
func (s *Source) watchOtherServices(ctx context.Context) error {
	w := &s.watches
	if w.otherServices.indexer != nil {
		return nil
	}
	return errors.Join(
		s.services("spec.type!=LoadBalancer").start(ctx, s, &w.otherServices),
		s.slices(corev1.IsHeadlessService).start(ctx, s, &w.headlessSlices),
	)
}

func (w *watches) Namespace(name string) labels.Set {
	for _, n := range w.namespaces.find(name) {
		return n.Labels
	}
	return nil
}

func (w *watches) Service(name types.NamespacedName) *corev1.Service {
	for _, s := range append(w.services.find(name.String()), w.otherServices.find(name.String())...) {
		return s
	}
	return nil
}

func (w *watches) Grants(namespace string) []*api.ReferenceGrant { return w.grants.find(namespace) }

// gateway gathers what belongs to one.
func (w *watches) gateway(g *api.Gateway) translate.Gateway {
	origin := originOf(g)
	return translate.Gateway{
		Gateway: g, Cluster: w,
		Routes: slices.Concat(convert(w.tcpRoutes.under(origin), gateway.TCP), convert(w.udpRoutes.under(origin), gateway.UDP),
			convert(append(w.services.under(origin), w.otherServices.under(origin)...), gateway.Labelled)),
		Slices: w.slicesOf,
	}
}

func (w *watches) slicesOf(service types.NamespacedName) []*discoveryv1.EndpointSlice {
	return append(w.slices.find(service.String()), w.headlessSlices.find(service.String())...)
}

// addGateways adds to b those on which its news bears.
func (s *state) addGateways(b *batch, w *watches) {
	for _, g := range w.gateways.all() {
		name := originOf(g)
		if old := s.services[name]; b.gateways || old != nil && slices.ContainsFunc(old.Uses, func(service string) bool { return b.services[service] }) {
			b.service(name)
		}
	}
}
