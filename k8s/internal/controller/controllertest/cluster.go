// Package controllertest is an API server in memory, for the reconcilers' unit tests. It has only the calls that they
// make, which spares the build controller-runtime's fake client and all that comes with it.
package controllertest

import (
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/weir-lb/weir/k8s/internal/controller/status"
)

// A Cluster stores objects, refuses a write that names an old version, and records what was done.
type Cluster struct {
	// Uncached has the names of the objects that the cache has yet to hear of.
	Uncached map[string]bool
	// WriteErr, if set, is the outcome of every write.
	WriteErr error
	// Writes counts those that have succeeded.
	Writes int

	objects map[key]client.Object
	version int
	events  []string
}

type key struct {
	kind reflect.Type
	name types.NamespacedName
}

func keyOf(object client.Object) key {
	return key{reflect.TypeOf(object), client.ObjectKeyFromObject(object)}
}

// New returns an empty Cluster.
func New() *Cluster {
	return &Cluster{Uncached: make(map[string]bool), objects: make(map[key]client.Object)}
}

// Client returns what a reconciler uses to reach the Cluster.
func (c *Cluster) Client() status.Client {
	return status.Client{
		Client: view{cluster: c, cached: true},
		Live:   view{cluster: c},
		Events: eventLog{cluster: c},
		Log:    slog.New(slog.DiscardHandler),
	}
}

// Put stores a copy of an object, under a new version that it also gives the original.
func (c *Cluster) Put(object client.Object) {
	c.version++
	object.SetResourceVersion(fmt.Sprint(c.version))
	c.objects[keyOf(object)] = object.DeepCopyObject().(client.Object)
}

// Delete removes an object.
func (c *Cluster) Delete(object client.Object) { delete(c.objects, keyOf(object)) }

// TakeEvents returns the type and reason of each Event since the last call, as in "Normal Assigned, Warning NoPool".
func (c *Cluster) TakeEvents() string {
	events := strings.Join(c.events, ", ")
	c.events = nil
	return events
}

// Add stores an object that is given as the inside of a YAML flow mapping. Of two objects, the first added is the older.
func Add[T any, O interface {
	*T
	client.Object
}](t *testing.T, c *Cluster, text string) O {
	t.Helper()
	object := O(new(T))
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), object); err != nil {
		t.Fatal(err)
	}
	object.SetUID(types.UID(fmt.Sprint("uid-", c.version)))
	object.SetCreationTimestamp(metav1.Unix(int64(c.version), 0))
	c.Put(object)
	return object
}

// Latest returns a copy of the stored version of an object.
func Latest[O client.Object](c *Cluster, object O) O {
	return c.objects[keyOf(object)].DeepCopyObject().(O)
}

// Condition returns the status and reason of a condition, as in "True Accepted". It is empty if there is none.
func Condition(conditions []metav1.Condition, kind string) string {
	c := meta.FindStatusCondition(conditions, kind)
	if c == nil {
		return ""
	}
	return string(c.Status) + " " + c.Reason
}
