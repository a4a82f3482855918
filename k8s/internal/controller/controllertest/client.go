package controllertest

import (
	"bytes"
	"context"
	"errors"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/recorder"
)

// A view is the cache, or the API server itself. A call that it lacks panics.
type view struct {
	client.Client
	cluster *Cluster
	cached  bool
}

func (v view) hides(name types.NamespacedName) bool { return v.cached && v.cluster.Uncached[name.Name] }

func (v view) Get(_ context.Context, name client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	stored := v.cluster.objects[key{reflect.TypeOf(into), name}]
	if stored == nil || v.hides(name) {
		return apierrors.NewNotFound(schema.GroupResource{}, name.Name)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(stored.DeepCopyObject()).Elem())
	return nil
}

func (v view) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	filter := new(client.ListOptions).ApplyOptions(options)
	itemType := reflect.ValueOf(into).Elem().FieldByName("Items").Type().Elem()
	var items []runtime.Object
	for k, object := range v.cluster.objects {
		inNamespace := filter.Namespace == "" || filter.Namespace == k.name.Namespace
		selected := filter.LabelSelector == nil || filter.LabelSelector.Matches(labels.Set(object.GetLabels()))
		if k.kind.Elem() == itemType && inNamespace && selected && !v.hides(k.name) {
			items = append(items, object.DeepCopyObject())
		}
	}
	return meta.SetList(into, items)
}

func (v view) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	if v.cluster.objects[keyOf(object)] != nil {
		return apierrors.NewAlreadyExists(schema.GroupResource{}, object.GetName())
	}
	v.cluster.Put(object)
	return nil
}

func (v view) Status() client.SubResourceWriter { return statusWriter{cluster: v.cluster} }

type statusWriter struct {
	client.SubResourceWriter
	cluster *Cluster
}

func (w statusWriter) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	return w.write(object, true)
}

// Patch stores the whole object. As with the API server, its version counts only if the patch names it.
func (w statusWriter) Patch(
	_ context.Context, object client.Object, patch client.Patch, _ ...client.SubResourcePatchOption,
) error {
	data, err := patch.Data(object)
	if err != nil {
		return err
	}
	return w.write(object, bytes.Contains(data, []byte(`"resourceVersion"`)))
}

func (w statusWriter) write(object client.Object, checkVersion bool) error {
	stored := w.cluster.objects[keyOf(object)]
	switch {
	case w.cluster.WriteErr != nil:
		return w.cluster.WriteErr
	case stored == nil:
		return apierrors.NewNotFound(schema.GroupResource{}, object.GetName())
	case checkVersion && stored.GetResourceVersion() != object.GetResourceVersion():
		return apierrors.NewConflict(schema.GroupResource{}, object.GetName(), errors.New("it has changed"))
	}
	w.cluster.Put(object)
	w.cluster.Writes++
	return nil
}

type eventLog struct {
	recorder.EventRecorder
	cluster *Cluster
}

func (l eventLog) Eventf(_, _ runtime.Object, kind, reason, _, _ string, _ ...any) {
	l.cluster.events = append(l.cluster.events, kind+" "+reason)
}
