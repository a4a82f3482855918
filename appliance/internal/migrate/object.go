package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// An object is one resource of the input. It embeds its Import, so that converting it can add to the output.
type object struct {
	*Import
	file string
	root *field

	group, kind     string
	namespace, name string

	taken bool // by a converter, so that any field which is left unread is reported
	used  bool // by an object that refers to it
}

func (o *object) String() string {
	return strings.TrimSpace(o.kind + " " + qualified(o.namespace, o.name))
}

func qualified(namespace, name string) string { return strings.TrimPrefix(namespace+"/"+name, "/") }

func (o *object) spec(keys ...string) *field   { return o.root.at("spec").at(keys...) }
func (o *object) status(keys ...string) *field { return o.root.at("status").at(keys...) }
func (o *object) labels() map[string]string    { return o.root.at("metadata", "labels").pairs() }
func (o *object) annotations() []*field        { return o.root.at("metadata", "annotations").children }
func (o *object) annotation(key string) *field { return o.root.at("metadata", "annotations", key) }

// specOrStatus returns a field of the spec or, if the spec leaves that to its controller, of the status.
func (o *object) specOrStatus(key string) *field {
	if f := o.spec(key); !f.blank() {
		return f
	}
	return o.status(key)
}

// effectiveNamespace is the one that kubectl would most likely give the object.
func (o *object) effectiveNamespace() string { return cmp.Or(o.namespace, metav1.NamespaceDefault) }

func (o *object) checkName(key, name string, problems func(string) []string) {
	if name != "" && len(problems(name)) > 0 {
		o.root.at("metadata", key).fail("is not a name that Kubernetes takes")
	}
}

// list returns the objects of some kinds, only to be looked at.
func (m *Import) list(group string, kinds ...string) []*object {
	return filter(m.objects, func(o *object) bool {
		isKind := func(kind string) bool { return strings.EqualFold(kind, o.kind) }
		return o.group == group && slices.ContainsFunc(kinds, isKind)
	})
}

// take is list for a converter, which must then read or report each field of the objects' specs.
func (m *Import) take(group string, kinds ...string) []*object {
	objects := m.list(group, kinds...)
	for _, o := range objects {
		o.checkName("name", o.name, validation.IsDNS1123Subdomain)
		o.taken = true
	}
	return objects
}

// resolve returns the object that f names. If the input lacks it, resolve reports the consequence, and returns nil.
func (f *field) resolve(among []*object, consequence string) *object {
	name := f.word()
	for _, o := range among {
		if o.name == name {
			o.used = true
			return o
		}
	}
	f.loseIfSet(fmt.Sprintf("%.60q is not in the input, so %s", name, consequence))
	return nil
}

func filter[T any](list []T, keep func(T) bool) (kept []T) {
	for _, item := range list {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
