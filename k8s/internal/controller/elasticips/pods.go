package elasticips

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/queue"
	"github.com/weir-lb/weir/k8s/internal/elastic"
)

// +kubebuilder:rbac:groups="",resources=pods;namespaces,verbs=list;watch

// pods watches them only once an ElasticIP names or selects one, since a cluster has many.
type pods struct {
	cache     client.Reader
	informers cache.Informers
	queue     queue.Queue
	watched   toolscache.ResourceEventHandlerRegistration
}

func usesPods(e *v1alpha1.ElasticIP) bool {
	return elastic.UsesPods(&e.Spec.ElasticRules) || elastic.UsesPods(e.Status.Applied)
}

// resolverFor returns a Resolver for one pass over all, or queue.ErrCacheBehind while the pods are not all known.
func (p *pods) resolverFor(ctx context.Context, all []*v1alpha1.ElasticIP) (*elastic.Resolver, error) {
	if !slices.ContainsFunc(all, usesPods) {
		return elastic.NewResolver(nil, nil), nil
	}
	if p.watched == nil {
		if err := p.watch(ctx); err != nil {
			return nil, err
		}
	}
	if !p.watched.HasSynced() {
		return nil, queue.ErrCacheBehind
	}
	var namespaces corev1.NamespaceList
	if err := p.cache.List(ctx, &namespaces, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	var list corev1.PodList
	if err := p.cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	return elastic.NewResolver(namespaces.Items, list.Items), nil
}

func (p *pods) watch(ctx context.Context) error {
	changed := func() { p.queue.AddAfter(queue.AllElasticIPs, queue.ChurnDelay) }
	if _, err := queue.OnChange(ctx, p.informers, new(corev1.Namespace), changed); err != nil {
		return err
	}
	watched, err := queue.OnChange(ctx, p.informers, new(corev1.Pod), changed)
	if err != nil {
		return err
	}
	p.watched = watched
	return nil
}
