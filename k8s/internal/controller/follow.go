package controller

import (
	"context"
	"fmt"
	"log/slog"

	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// follow calls update for each change of one of Weir's kinds, with nil before an
// object's creation and after its deletion. Without its CRD there are no objects until that arrives.
func follow[O client.Object](m manager.Manager, log *slog.Logger, kind O, update func(old, next O, q queue)) (source.Source, error) {
	var none O
	changes := source.Kind(m.GetCache(), kind, handler.TypedFuncs[O, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[O], q queue) { update(none, e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[O], q queue) { update(e.ObjectOld, e.ObjectNew, q) },
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[O], q queue) { update(e.Object, none, q) },
	})
	gvk, err := apiutil.GVKForObject(kind, m.GetScheme())
	if err == nil {
		_, err = m.GetRESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	}
	if meta.IsNoMatchError(err) {
		log.Warn(gvk.Kind + " is disabled: the CRD is not installed; apply the chart's crds folder")
		return source.Func(changes.Start), nil // which nobody waits for
	}
	if err != nil {
		return nil, fmt.Errorf("ask the API server for %s: %w", gvk.Kind, err)
	}
	return changes, nil
}

// onChange starts to watch a kind, and does not wait for that.
func onChange(ctx context.Context, c cache.Cache, kind client.Object, f func()) (toolscache.ResourceEventHandlerRegistration, error) {
	informer, err := c.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	changed := func(any) { f() }
	return informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, _ any) { f() }})
}
