package watch

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/weir-lb/weir/k8s/internal/apiserver"
)

// A kind says how to follow one resource.
type kind[O Object] struct {
	*resource
	key     func(O) string
	note    func(c *Changes, key string) // needs key
	parents func(O) []string             // the origins of the Gateways that an object attaches to
	trim    func(O)                      // drops the fields that nothing reads, to save memory
}

// start runs an informer that fills x, and notes its changes in c.
func (x *Index[O]) start(ctx context.Context, c *Cache, k kind[O]) error {
	k.record = func(request apiserver.Request, err error) {
		if ctx.Err() == nil {
			c.health.Record(request, err)
		}
	}
	var example O // the informer needs only its type
	informer := toolscache.NewSharedIndexInformer(k.listWatch(), example, 0, k.indexers())
	if err := informer.SetTransform(k.transform); err != nil {
		return err
	}
	changed := func(item any) { k.noteChange(c, item) }
	handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		DeleteFunc: changed,
		UpdateFunc: func(old, next any) { // an edit may change an object's key or parents
			changed(old)
			changed(next)
		},
	})
	if err != nil {
		return err
	}
	x.indexer = informer.GetIndexer()
	c.handlers = append(c.handlers, handler)
	c.running.Go(func() { informer.RunWithContext(ctx) })
	c.running.Go(func() {
		synced := toolscache.WaitFor(ctx, "", handler.HasSyncedChecker())
		if synced {
			c.changed()
		}
	})
	return nil
}

func (k kind[O]) indexers() toolscache.Indexers {
	indexers := make(toolscache.Indexers)
	if k.key != nil {
		indexers[byKey] = func(item any) ([]string, error) { return []string{k.key(item.(O))}, nil }
	}
	if k.parents != nil {
		indexers[byParent] = func(item any) ([]string, error) { return k.parents(item.(O)), nil }
	}
	return indexers
}

func (k kind[O]) transform(item any) (any, error) {
	object := item.(O)
	object.SetManagedFields(nil)
	delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	if k.trim != nil {
		k.trim(object)
	}
	return object, nil
}

func (k kind[O]) noteChange(c *Cache, item any) {
	if missed, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
		item = missed.Obj
	}
	object := item.(O)
	c.mu.Lock()
	defer c.mu.Unlock()
	if k.key != nil {
		k.note(&c.changes, k.key(object))
	}
	if k.parents != nil {
		for _, origin := range k.parents(object) {
			c.changes.Origins.Add(origin)
		}
	}
	c.changed()
}
