package controller

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/k8s/internal/elastic"
)

// Changes of pods and Services are gathered for so long.
const churnPause = 100 * time.Millisecond

// pods are watched only once an ElasticIP needs them, since they are many.
type pods struct {
	cache   cache.Cache
	queue   queue
	watched toolscache.ResourceEventHandlerRegistration
}

func (p *pods) watch(ctx context.Context) (err error) {
	changed := func() { p.queue.AddAfter(requestForAll(elastic.Kind), churnPause) }
	if _, err = onChange(ctx, p.cache, new(corev1.Namespace), changed); err == nil {
		p.watched, err = onChange(ctx, p.cache, new(corev1.Pod), changed)
	}
	return err
}

// resolver returns one for a single pass, or errBehind while the pods are not all known.
func (p *pods) resolver(ctx context.Context, needed bool) (*elastic.Resolver, error) {
	if !needed {
		return new(elastic.Resolver), nil
	}
	if p.watched == nil {
		if err := p.watch(ctx); err != nil {
			return nil, err
		}
	}
	if !p.watched.HasSynced() {
		return nil, errBehind
	}
	var (
		namespaces corev1.NamespaceList
		all        corev1.PodList
	)
	if err := cmp.Or(p.cache.List(ctx, &namespaces, client.UnsafeDisableDeepCopy), p.cache.List(ctx, &all, client.UnsafeDisableDeepCopy)); err != nil {
		return nil, err
	}
	slices.SortFunc(namespaces.Items, func(a, b corev1.Namespace) int { return cmp.Compare(a.Name, b.Name) })
	order := make([]*corev1.Pod, len(all.Items))
	for i := range all.Items {
		order[i] = &all.Items[i]
	}
	slices.SortFunc(order, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	r := &elastic.Resolver{Namespaces: namespaces.Items, Pods: make(map[string][]*corev1.Pod)}
	for _, pod := range order {
		r.Pods[pod.Namespace] = append(r.Pods[pod.Namespace], pod)
	}
	return r, nil
}
