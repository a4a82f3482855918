package k8s

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	api "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/elastic"
	"github.com/weir-lb/weir/k8s/internal/gateway"
	"github.com/weir-lb/weir/k8s/internal/policy"
)

// watches holds the informers' copies of the cluster.
type watches struct {
	services   store[*corev1.Service]
	slices     store[*discoveryv1.EndpointSlice]
	policies   store[*v1alpha1.ServicePolicy]
	nodes      store[*corev1.Node]
	pools      store[*v1alpha1.AddressPool]
	peers      store[*v1alpha1.BGPPeer]
	appliances store[*v1alpha1.Appliance]
	instances  store[*v1alpha1.KeepalivedInstance]
	elastics   store[*v1alpha1.ElasticIP]
	gateways   store[*api.Gateway]
	surroundings

	handlers []cache.ResourceEventHandlerRegistration
}

func (w *watches) synced() bool {
	return !slices.ContainsFunc(w.handlers, func(h cache.ResourceEventHandlerRegistration) bool { return !h.HasSynced() })
}

type object interface {
	runtime.Object
	metav1.Object
}

// A store finds objects by a key of its own: their Service's, if they belong to one.
type store[O object] struct {
	indexer cache.Indexer // nil if the resource is not watched
}

const keys, parents = "key", "parents"

func (s store[O]) find(key string) []O { return s.by(keys, key) }

// under returns those that name a Gateway.
func (s store[O]) under(origin string) []O { return s.by(parents, origin) }

func (s store[O]) by(index, key string) []O {
	if s.indexer == nil {
		return nil
	}
	found, _ := s.indexer.ByIndex(index, key) // fails only for an index that does not exist
	return typed[O](found)
}

func (s store[O]) all() []O { return typed[O](s.indexer.List()) }

func typed[O object](items []any) (list []O) {
	for _, item := range items {
		list = append(list, item.(O))
	}
	return list
}

// A kind says how to follow one resource.
type kind[O object] struct {
	*resource
	example O
	key     func(O) string
	trim    func(O) // drops what would only cost memory
	note    func(b *batch, key string)
	parents func(O) []string // the origins of the Gateways on which it bears
}

func (k kind[O]) start(ctx context.Context, s *Source, into *store[O]) error {
	k.outcome = func(verb string, err error) {
		if k.optional && apierrors.IsNotFound(err) {
			err = nil
		}
		if ctx.Err() == nil && s.link.attempted(verb, k.name, k.fields+k.labels, k.absent != nil, err) {
			s.news.add(func(*batch) {})
		}
	}
	indexers := make(cache.Indexers)
	if k.key != nil {
		indexers[keys] = func(item any) ([]string, error) { return []string{k.key(item.(O))}, nil }
	}
	if k.parents != nil {
		indexers[parents] = func(item any) ([]string, error) { return k.parents(item.(O)), nil }
	}
	informer := cache.NewSharedIndexInformer(k.listWatch(), k.example, 0, indexers)
	changed := func(item any) {
		if missed, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = missed.Obj
		}
		s.news.add(func(b *batch) {
			if k.key != nil {
				k.note(b, k.key(item.(O)))
			}
			if k.parents != nil {
				for _, origin := range k.parents(item.(O)) {
					b.service(origin)
				}
			}
		})
	}
	handler, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(old, next any) { changed(old); changed(next) },
	})
	err = errors.Join(err, informer.SetTransform(func(item any) (any, error) {
		item.(O).SetManagedFields(nil)
		delete(item.(O).GetAnnotations(), corev1.LastAppliedConfigAnnotation)
		if k.trim != nil {
			k.trim(item.(O))
		}
		return item, nil
	}))
	if err != nil {
		return err
	}
	into.indexer, s.watches.handlers = informer.GetIndexer(), append(s.watches.handlers, handler)
	s.running.Go(func() { informer.RunWithContext(ctx) })
	s.running.Go(func() {
		if cache.WaitFor(ctx, "", handler.HasSyncedChecker()) {
			s.news.add(func(*batch) {})
		}
	})
	return nil
}

func (s *Source) services(fields string) kind[*corev1.Service] {
	return kind[*corev1.Service]{
		resource: &resource{client: s.clients.core, name: "services", fields: fields},
		example:  &corev1.Service{}, note: (*batch).service,
		key:     func(s *corev1.Service) string { return s.Namespace + "/" + s.Name },
		parents: func(s *corev1.Service) []string { return gateway.Labelled(s).Origins() },
	}
}

func (s *Source) slices(labels string) kind[*discoveryv1.EndpointSlice] {
	return kind[*discoveryv1.EndpointSlice]{
		resource: &resource{client: s.clients.discovery, name: "endpointslices", labels: discoveryv1.LabelServiceName + "," + labels},
		example:  &discoveryv1.EndpointSlice{}, note: (*batch).service, trim: trimSlice,
		key: func(e *discoveryv1.EndpointSlice) string {
			return e.Namespace + "/" + e.Labels[discoveryv1.LabelServiceName]
		},
	}
}

func (s *Source) watch(ctx context.Context) error {
	w := &s.watches
	err := errors.Join(
		s.services("spec.type=LoadBalancer").start(ctx, s, &w.services),
		s.slices("!"+corev1.IsHeadlessService).start(ctx, s, &w.slices),
		s.watchGateways(ctx),
		kind[*corev1.Node]{
			resource: &resource{client: s.clients.core, name: "nodes"},
			example:  &corev1.Node{}, note: (*batch).node, trim: trimNode, key: (*corev1.Node).GetName,
		}.start(ctx, s, &w.nodes),
		kind[*v1alpha1.AddressPool]{
			resource: &resource{client: s.clients.weir, name: "addresspools", absent: &v1alpha1.AddressPoolList{}},
			example:  &v1alpha1.AddressPool{}, note: func(b *batch, _ string) { b.pools = true }, key: (*v1alpha1.AddressPool).GetName,
		}.start(ctx, s, &w.pools),
		kind[*v1alpha1.BGPPeer]{
			resource: &resource{client: s.clients.weir, name: "bgppeers", absent: &v1alpha1.BGPPeerList{}},
			example:  &v1alpha1.BGPPeer{}, note: func(b *batch, _ string) { b.peering = true }, key: (*v1alpha1.BGPPeer).GetName,
		}.start(ctx, s, &w.peers),
		kind[*v1alpha1.Appliance]{
			resource: &resource{client: s.clients.weir, name: "appliances", absent: &v1alpha1.ApplianceList{}},
			example:  &v1alpha1.Appliance{}, note: func(b *batch, _ string) { b.peering = true }, key: (*v1alpha1.Appliance).GetName,
		}.start(ctx, s, &w.appliances),
		kind[*v1alpha1.KeepalivedInstance]{
			resource: &resource{client: s.clients.weir, name: "keepalivedinstances", absent: &v1alpha1.KeepalivedInstanceList{}},
			example:  &v1alpha1.KeepalivedInstance{}, note: func(b *batch, _ string) { b.peering = true }, key: (*v1alpha1.KeepalivedInstance).GetName,
		}.start(ctx, s, &w.instances),
		kind[*v1alpha1.ElasticIP]{
			resource: &resource{client: s.clients.weir, name: "elasticips", absent: &v1alpha1.ElasticIPList{}},
			example:  &v1alpha1.ElasticIP{}, note: (*batch).service, trim: func(e *v1alpha1.ElasticIP) { e.Spec = v1alpha1.ElasticIPSpec{} },
			key: func(e *v1alpha1.ElasticIP) string { return elastic.Origin(e.Name) },
		}.start(ctx, s, &w.elastics),
	)
	if err != nil || !s.Policies {
		return err
	}
	return kind[*v1alpha1.ServicePolicy]{
		resource: &resource{client: s.clients.weir, name: "servicepolicies", absent: &v1alpha1.ServicePolicyList{}},
		example:  &v1alpha1.ServicePolicy{}, note: (*batch).service,
		key: func(p *v1alpha1.ServicePolicy) string { return policy.Target(p).String() },
	}.start(ctx, s, &w.policies)
}

func trimSlice(s *discoveryv1.EndpointSlice) {
	s.Annotations, s.OwnerReferences = nil, nil
	s.Labels = map[string]string{discoveryv1.LabelServiceName: s.Labels[discoveryv1.LabelServiceName]}
	for i, e := range s.Endpoints {
		s.Endpoints[i] = discoveryv1.Endpoint{Addresses: e.Addresses, Conditions: e.Conditions, NodeName: e.NodeName}
	}
}

func trimNode(n *corev1.Node) {
	n.Annotations, n.Status = nil, corev1.NodeStatus{Addresses: n.Status.Addresses, Conditions: n.Status.Conditions}
}
