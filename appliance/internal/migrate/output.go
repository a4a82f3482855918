package migrate

import (
	"bytes"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// newManifest returns the type and the name of a manifest that o causes. Two objects may not cause the same one.
func (o *object) newManifest(kind, namespace, name string) (metav1.TypeMeta, metav1.ObjectMeta) {
	key := kind + " " + qualified(namespace, name)
	if other := o.origins[key]; other != nil {
		o.root.fail(fmt.Sprintf("would become %s, as would %s at %s:%d; rename one, or list it once",
			key, other, other.file, other.root.line))
	}
	o.origins[key] = o
	return metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind},
		metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// manifests puts what restricts traffic before what admits it, and the pools last. So applying them in order never
// serves an address without its firewall.
func (m *Import) manifests() []metav1.Object {
	var all []metav1.Object
	for _, p := range m.policies {
		all = append(all, p)
	}
	for _, s := range m.services {
		if len(s.added) > 0 {
			all = append(all, s.manifest())
		}
	}
	for _, e := range m.elasticIPs {
		all = append(all, &e.ElasticIP)
	}
	for _, k := range m.instances {
		all = append(all, k)
	}
	for _, p := range m.peers {
		all = append(all, p)
	}
	for _, p := range m.pools {
		if !p.withheld && len(p.Spec.Addresses) > 0 {
			all = append(all, &p.AddressPool)
		}
	}
	return all
}

func (m *Import) marshal() ([]byte, error) {
	var text bytes.Buffer
	for _, manifest := range m.manifests() {
		document, err := yaml.Marshal(manifest)
		if err != nil {
			return nil, err
		}
		text.WriteString("---\n")
		text.Write(document)
	}
	return text.Bytes(), nil
}

func texts[S ~string, V fmt.Stringer](values []V) (list []S) {
	for _, v := range values {
		list = append(list, S(v.String()))
	}
	return list
}

func sortedSet[S ~string](list []S) []S { return slices.Compact(slices.Sorted(slices.Values(list))) }

// dropAll is the firewall for an address whose filters cannot be carried over.
var dropAll = []v1alpha1.Rule{{Action: "drop"}}

// portOrRange writes a single port as a number.
func portOrRange(first, last int32) intstr.IntOrString {
	if first == last {
		return intstr.FromInt32(first)
	}
	return intstr.FromString(fmt.Sprintf("%d-%d", first, last))
}
