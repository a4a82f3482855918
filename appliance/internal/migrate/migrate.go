// Package migrate turns the resources of MetalLB, Kube-OVN, AKO and Deckhouse into Weir's. It talks to no cluster.
//
// Where something cannot be carried over, the result is the more closed, and a Note says so.
package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// An Import is given all its input, and is then converted once. Its zero value is ready.
type Import struct {
	objects       []*object
	bytes, values int
	notes         []Note
	errs          []Note

	pools     []*pool
	peers     []*v1alpha1.BGPPeer
	instances []*v1alpha1.KeepalivedInstance
	elastics  []*elastic
	policies  []*v1alpha1.ServicePolicy
	services  []*service
	names     map[string]*object // who has caused each manifest
}

// A Note is about one place in the input.
type Note struct {
	File string
	Line int
	Text string
	// Loss says that something is not carried over. Otherwise it is advice.
	Loss bool
}

func (n Note) Error() string { return fmt.Sprintf("%s:%d: %s", n.File, n.Line, n.Text) }

func (f *field) say(text string, loss bool) Note {
	return Note{f.file, f.line, strings.Join(slices.DeleteFunc([]string{f.String(), f.path, text}, func(s string) bool { return s == "" }), ": "), loss}
}

// note also accounts for all of f.
func (f *field) note(reason string) { f.read, f.notes = true, append(f.notes, f.say(reason, true)) }

func (f *field) advise(text string) { f.notes = append(f.notes, f.say("note: "+text, false)) }

func (f *field) fail(problem string) {
	if n := f.say(problem, true); len(f.errs) < maxErrors && !slices.Contains(f.errs, n) {
		f.errs = append(f.errs, n)
	}
}

// Convert returns manifests, or else every error of the input.
func (m *Import) Convert() (manifests []byte, notes []Note, err error) {
	if len(m.objects)+len(m.errs) == 0 {
		return nil, nil, errors.New("the input has no object")
	}
	m.names = make(map[string]*object)
	m.readServices()
	m.metalLB()
	m.ako()
	m.deckhouse()
	m.kubeOVN()
	m.keepAddresses()
	for _, o := range m.objects {
		if o.handled {
			o.spec().loseRest()
		} else if o.group != "" || !slices.Contains([]string{"service", "pod", "namespace"}, strings.ToLower(o.kind)) {
			o.root.note(cmp.Or(kindReasons[strings.ToLower(o.kind)], "Weir imports no such kind"))
		}
	}
	var errs []error
	for _, e := range inOrder(m.errs) {
		errs = append(errs, e)
	}
	if len(errs) > 0 {
		return nil, nil, errors.Join(errs...)
	}
	manifests, err = m.print()
	return manifests, inOrder(m.notes), err
}

func inOrder(notes []Note) []Note {
	slices.SortFunc(notes, func(a, b Note) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, cmp.Compare(a.Text, b.Text))
	})
	return slices.Compact(notes)
}

// head begins a manifest that o causes.
func (o *object) head(kind, namespace, name string) (metav1.TypeMeta, metav1.ObjectMeta) {
	key := kind + " " + strings.TrimPrefix(namespace+"/"+name, "/")
	if other := o.names[key]; other != nil {
		o.root.fail(fmt.Sprintf("would become %s, as would %s at %s:%d; rename one, or list it once", key, other, other.file, other.root.line))
	}
	o.names[key] = o
	return metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind}, metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// numbered names the n-th of the manifests that one object causes.
func numbered(name string, n int) string {
	if n == 0 {
		return name
	}
	return fmt.Sprintf("%s-%d", name, n+1)
}

// print puts what closes before what opens, and the pools last, so that applying in order never serves an address unguarded.
func (m *Import) print() (text []byte, err error) {
	var all []metav1.Object
	for _, p := range m.policies {
		all = append(all, p)
	}
	for _, s := range m.services {
		if len(s.added) > 0 {
			all = append(all, s.manifest())
		}
	}
	for _, e := range m.elastics {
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
	for _, manifest := range all {
		document, err := yaml.Marshal(manifest)
		if err != nil {
			return nil, err
		}
		text = append(append(text, "---\n"...), document...)
	}
	return text, nil
}

func texts[S ~string, V netip.Addr | netip.Prefix](values []V) (list []S) {
	for _, v := range values {
		list = append(list, S(fmt.Sprint(v)))
	}
	return list
}
