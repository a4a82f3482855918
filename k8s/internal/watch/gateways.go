package watch

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/internal/gateway"
	"github.com/weir-lb/weir/k8s/internal/policy"
)

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=gateways;tcproutes;udproutes;referencegrants,verbs=list;watch

// onDemand is what most clusters do not need, and so is watched only from when it is.
type onDemand struct {
	tcpRoutes      Index[*gw.TCPRoute]
	udpRoutes      Index[*gw.UDPRoute]
	grants         Index[*gw.ReferenceGrant]
	namespaces     Index[*corev1.Namespace]
	otherServices  Index[*corev1.Service] // not of type LoadBalancer
	headlessSlices Index[*discoveryv1.EndpointSlice]
}

// GatewayOrigin returns a Gateway's key.
func GatewayOrigin(g *gw.Gateway) string {
	return gateway.Origin(types.NamespacedName{Namespace: g.Namespace, Name: g.Name})
}

func (c *Cache) gatewayResource(name string, emptyList runtime.Object) *resource {
	return &resource{client: c.client.Gateway, name: name, emptyList: emptyList, optional: true}
}

// StartOnDemand starts the watches that have become necessary. A Gateway of Weir's needs them all.
// An ElasticIP needs the other Services once any has a firewall, since it could lead to that one.
func (c *Cache) StartOnDemand(ctx context.Context) error {
	if !c.namespaces.watched() && slices.ContainsFunc(c.Gateways.All(), gateway.Granted) {
		return errors.Join(c.startRoutes(ctx), c.startOtherServices(ctx))
	}
	if !c.otherServices.watched() && len(c.ElasticIPs.All()) > 0 &&
		slices.ContainsFunc(c.Policies.All(), policy.HasFirewall) {
		return c.startOtherServices(ctx)
	}
	return nil
}

func (c *Cache) startRoutes(ctx context.Context) error {
	return errors.Join(
		c.tcpRoutes.start(ctx, c, kind[*gw.TCPRoute]{
			resource: c.gatewayResource("tcproutes", &gw.TCPRouteList{}),
			parents:  func(r *gw.TCPRoute) []string { return gateway.TCP(r).Origins() },
		}),
		c.udpRoutes.start(ctx, c, kind[*gw.UDPRoute]{
			resource: c.gatewayResource("udproutes", &gw.UDPRouteList{}),
			parents:  func(r *gw.UDPRoute) []string { return gateway.UDP(r).Origins() },
		}),
		c.grants.start(ctx, c, kind[*gw.ReferenceGrant]{
			resource: c.gatewayResource("referencegrants", &gw.ReferenceGrantList{}),
			key:      (*gw.ReferenceGrant).GetNamespace,
			note:     noteAttachment,
		}),
		c.namespaces.start(ctx, c, kind[*corev1.Namespace]{
			resource: &resource{client: c.client.Core, name: "namespaces"},
			key:      (*corev1.Namespace).GetName,
			note:     noteAttachment,
		}),
	)
}

func (c *Cache) startOtherServices(ctx context.Context) error {
	if c.otherServices.watched() {
		return nil
	}
	return errors.Join(
		c.otherServices.start(ctx, c, c.serviceKind("spec.type!=LoadBalancer")),
		c.headlessSlices.start(ctx, c, c.sliceKind(corev1.IsHeadlessService)),
	)
}

// NamespaceLabels returns none for a Namespace that is not known.
func (c *Cache) NamespaceLabels(name string) labels.Set {
	if n := c.namespaces.Get(name); n != nil {
		return n.Labels
	}
	return nil
}

// Service returns a Service of any type, or nil.
func (c *Cache) Service(name types.NamespacedName) *corev1.Service {
	return cmp.Or(c.Services.Get(name.String()), c.otherServices.Get(name.String()))
}

// AllSlices returns the EndpointSlices of a Service, headless or not.
func (c *Cache) AllSlices(service types.NamespacedName) []*discoveryv1.EndpointSlice {
	return slices.Concat(c.slices.Find(service.String()), c.headlessSlices.Find(service.String()))
}

// Grants returns the ReferenceGrants of a namespace.
func (c *Cache) Grants(namespace string) []*gw.ReferenceGrant { return c.grants.Find(namespace) }

// Routes returns the routes and the labelled Services that name the Gateway with an origin.
func (c *Cache) Routes(origin string) (routes []*gateway.Route) {
	for _, r := range c.tcpRoutes.attachedTo(origin) {
		routes = append(routes, gateway.TCP(r))
	}
	for _, r := range c.udpRoutes.attachedTo(origin) {
		routes = append(routes, gateway.UDP(r))
	}
	for _, s := range slices.Concat(c.Services.attachedTo(origin), c.otherServices.attachedTo(origin)) {
		routes = append(routes, gateway.Labelled(s))
	}
	return routes
}
