package watch

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

// An Object is a pointer to a resource's type.
type Object interface {
	runtime.Object
	metav1.Object
}

// An Index finds the objects of one resource by a key. It is empty while the resource is not watched.
type Index[O Object] struct {
	indexer toolscache.Indexer
}

const (
	byKey    = "key"
	byParent = "parents"
)

func (x *Index[O]) watched() bool { return x.indexer != nil }

// All returns every object, in no order.
func (x *Index[O]) All() []O {
	if !x.watched() {
		return nil
	}
	return typed[O](x.indexer.List())
}

// Find returns the objects that have a key.
func (x *Index[O]) Find(key string) []O { return x.lookUp(byKey, key) }

// Get is Find for a key that only one object can have. It returns nil if there is none.
func (x *Index[O]) Get(key string) (object O) {
	if found := x.Find(key); len(found) > 0 {
		return found[0]
	}
	return object
}

// attachedTo returns the objects that name a Gateway.
func (x *Index[O]) attachedTo(origin string) []O { return x.lookUp(byParent, origin) }

func (x *Index[O]) lookUp(index, key string) []O {
	if !x.watched() {
		return nil
	}
	found, _ := x.indexer.ByIndex(index, key) // it fails only for an index that does not exist
	return typed[O](found)
}

func typed[O Object](items []any) (list []O) {
	for _, item := range items {
		list = append(list, item.(O))
	}
	return list
}
