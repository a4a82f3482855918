// Package watch keeps an appliance's copy of the cluster's objects, by informers, and notes which have changed.
// It translates nothing, and never writes to the API server.
package watch

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/apiserver"
	"github.com/weir-lb/weir/k8s/internal/elastic"
	"github.com/weir-lb/weir/k8s/internal/gateway"
	"github.com/weir-lb/weir/k8s/internal/policy"
)

// +kubebuilder:rbac:groups="",resources=services;nodes,verbs=list;watch
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=list;watch
// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=addresspools;servicepolicies;bgppeers;keepalivedinstances;elasticips;appliances,verbs=list;watch

// A Cache holds the informers' objects, which nobody may change. It belongs to one goroutine,
// except that any may read the indexes that Start has set up.
type Cache struct {
	// The key of these is an origin.
	Services   Index[*corev1.Service] // of type LoadBalancer
	Policies   Index[*v1alpha1.ServicePolicy]
	ElasticIPs Index[*v1alpha1.ElasticIP]
	Gateways   Index[*gw.Gateway]
	slices     Index[*discoveryv1.EndpointSlice]

	// The key of these is their name.
	Nodes      Index[*corev1.Node]
	Pools      Index[*v1alpha1.AddressPool]
	Peers      Index[*v1alpha1.BGPPeer]
	Appliances Index[*v1alpha1.Appliance]
	Instances  Index[*v1alpha1.KeepalivedInstance]

	onDemand

	client   *apiserver.Client
	health   *apiserver.Health
	changed  func()
	handlers []toolscache.ResourceEventHandlerRegistration
	running  sync.WaitGroup

	mu      sync.Mutex
	changes Changes
}

// New returns an empty Cache. It calls changed, which must not block, after each change and when a watch has synced.
func New(client *apiserver.Client, health *apiserver.Health, changed func()) *Cache {
	return &Cache{client: client, health: health, changed: changed}
}

// Start watches what every appliance needs until ctx ends, and ServicePolicies only if told to.
func (c *Cache) Start(ctx context.Context, policies bool) error {
	err := errors.Join(
		c.Services.start(ctx, c, c.serviceKind("spec.type=LoadBalancer")),
		c.slices.start(ctx, c, c.sliceKind("!"+corev1.IsHeadlessService)),
		c.Gateways.start(ctx, c, kind[*gw.Gateway]{
			resource: c.gatewayResource("gateways", &gw.GatewayList{}),
			key:      GatewayOrigin,
			note:     noteOrigin,
		}),
		c.Nodes.start(ctx, c, kind[*corev1.Node]{
			resource: &resource{client: c.client.Core, name: "nodes"},
			key:      (*corev1.Node).GetName,
			note:     noteNode,
			trim:     trimNode,
		}),
		c.Pools.start(ctx, c, kind[*v1alpha1.AddressPool]{
			resource: c.weirResource("addresspools", &v1alpha1.AddressPoolList{}),
			key:      (*v1alpha1.AddressPool).GetName,
			note:     notePools,
		}),
		c.Peers.start(ctx, c, kind[*v1alpha1.BGPPeer]{
			resource: c.weirResource("bgppeers", &v1alpha1.BGPPeerList{}),
			key:      (*v1alpha1.BGPPeer).GetName,
			note:     notePeering,
		}),
		c.Appliances.start(ctx, c, kind[*v1alpha1.Appliance]{
			resource: c.weirResource("appliances", &v1alpha1.ApplianceList{}),
			key:      (*v1alpha1.Appliance).GetName,
			note:     notePeering,
		}),
		c.Instances.start(ctx, c, kind[*v1alpha1.KeepalivedInstance]{
			resource: c.weirResource("keepalivedinstances", &v1alpha1.KeepalivedInstanceList{}),
			key:      (*v1alpha1.KeepalivedInstance).GetName,
			note:     notePeering,
		}),
		c.ElasticIPs.start(ctx, c, kind[*v1alpha1.ElasticIP]{
			resource: c.weirResource("elasticips", &v1alpha1.ElasticIPList{}),
			key:      func(e *v1alpha1.ElasticIP) string { return elastic.Origin(e.Name) },
			note:     noteOrigin,
			trim:     trimElasticIP,
		}),
	)
	if err != nil || !policies {
		return err
	}
	return c.Policies.start(ctx, c, kind[*v1alpha1.ServicePolicy]{
		resource: c.weirResource("servicepolicies", &v1alpha1.ServicePolicyList{}),
		key:      func(p *v1alpha1.ServicePolicy) string { return policy.Target(p).String() },
		note:     noteOrigin,
	})
}

func (c *Cache) weirResource(name string, emptyList runtime.Object) *resource {
	return &resource{client: c.client.Weir, name: name, emptyList: emptyList}
}

func (c *Cache) serviceKind(fields string) kind[*corev1.Service] {
	return kind[*corev1.Service]{
		resource: &resource{client: c.client.Core, name: "services", fields: fields},
		key:      func(s *corev1.Service) string { return s.Namespace + "/" + s.Name },
		note:     noteOrigin,
		parents:  func(s *corev1.Service) []string { return gateway.Labelled(s).Origins() },
	}
}

func (c *Cache) sliceKind(selector string) kind[*discoveryv1.EndpointSlice] {
	selector = discoveryv1.LabelServiceName + "," + selector
	return kind[*discoveryv1.EndpointSlice]{
		resource: &resource{client: c.client.Discovery, name: "endpointslices", labels: selector},
		key: func(s *discoveryv1.EndpointSlice) string {
			return s.Namespace + "/" + s.Labels[discoveryv1.LabelServiceName]
		},
		note: noteOrigin,
		trim: trimSlice,
	}
}

// Synced reports whether every watch that has been started has delivered its first list.
func (c *Cache) Synced() bool {
	for _, h := range c.handlers {
		if !h.HasSynced() {
			return false
		}
	}
	return true
}

// Wait returns once all informers have stopped.
func (c *Cache) Wait() { c.running.Wait() }

// Slices returns the EndpointSlices of a Service that is not headless.
func (c *Cache) Slices(origin string) []*discoveryv1.EndpointSlice { return c.slices.Find(origin) }

func trimSlice(s *discoveryv1.EndpointSlice) {
	s.Annotations = nil
	s.OwnerReferences = nil
	s.Labels = map[string]string{discoveryv1.LabelServiceName: s.Labels[discoveryv1.LabelServiceName]}
	for i, e := range s.Endpoints {
		s.Endpoints[i] = discoveryv1.Endpoint{Addresses: e.Addresses, Conditions: e.Conditions, NodeName: e.NodeName}
	}
}

func trimNode(n *corev1.Node) {
	n.Annotations = nil
	n.Status = corev1.NodeStatus{Addresses: n.Status.Addresses, Conditions: n.Status.Conditions}
}

// trimElasticIP drops the spec, since appliances serve only what the controller has put in the status.
func trimElasticIP(e *v1alpha1.ElasticIP) { e.Spec = v1alpha1.ElasticIPSpec{} }
