package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/weir-lb/weir/bench/cluster"
	"github.com/weir-lb/weir/bench/lab"
)

const chart = "../../deploy/helm/weir"

var binary string

func TestMain(m *testing.M) {
	lab.WithPrograms(func(weir string) {
		binary = weir
		m.Run()
	})
}

// install starts a cluster that has the chart. They take seconds, so stories share one.
func install(t *testing.T, o lab.Options, values string) *cluster.Cluster {
	t.Helper()
	t.Parallel()
	c := cluster.New(t, binary, o)
	c.Install(t, chart, values)
	return c
}

// A tenant is one story's namespace, whose objects go when the story ends.
type tenant struct {
	*cluster.Cluster
	t         *testing.T
	namespace string
}

func newTenant(t *testing.T, c *cluster.Cluster, suffix string) tenant {
	t.Helper()
	x := tenant{c, t, fmt.Sprintf("story-%x%s", crc32.ChecksumIEEE([]byte(t.Name())), suffix)}
	x.annotate("")
	return x
}

func story(t *testing.T, c *cluster.Cluster, name string, f func(*testing.T, tenant)) {
	t.Run(name, func(t *testing.T) { f(t, newTenant(t, c, "")) })
}

func (x tenant) annotate(annotations string) {
	x.t.Helper()
	lab.Check(x.t, x.try(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, annotations: {%s}}}",
		x.namespace, annotations)))
}

func (x tenant) parse(manifest string) *unstructured.Unstructured {
	x.t.Helper()
	object := new(unstructured.Unstructured)
	lab.Check(x.t, yaml.Unmarshal([]byte(manifest), object))
	if namespaced, _ := x.API.IsObjectNamespaced(object); namespaced {
		object.SetNamespace(x.namespace)
	}
	return object
}

// try creates an object, or replaces what was last said of it.
func (x tenant) try(manifest string) error {
	return x.API.Apply(context.Background(), client.ApplyConfigurationFromUnstructured(x.parse(manifest)),
		client.FieldOwner("story"), client.ForceOwnership)
}

func (x tenant) apply(manifests ...string) {
	x.t.Helper()
	for _, manifest := range manifests {
		lab.Check(x.t, x.try(manifest))
		x.t.Cleanup(func() { _ = x.API.Delete(context.Background(), x.parse(manifest)) })
	}
}

// remove waits until the object is gone.
func (x tenant) remove(manifest string) {
	x.t.Helper()
	lab.Eventually(x.t, func() error {
		err := x.API.Delete(context.Background(), x.parse(manifest))
		return lab.Equal(manifest+" is gone", apierrors.IsNotFound(err), true)
	})
}

func (x tenant) get(name string, object client.Object) error {
	return x.API.Get(context.Background(), client.ObjectKey{Namespace: x.namespace, Name: name}, object)
}

// forbid leaves a ClusterRole only "get" on a resource, and on those that share its rule.
func (x tenant) forbid(name, resource string) {
	x.t.Helper()
	var role rbacv1.ClusterRole
	lab.Check(x.t, json.Unmarshal([]byte(x.Kubectl(x.t, "get", "clusterrole", name, "-o", "json")), &role))
	i := slices.IndexFunc(role.Rules, func(r rbacv1.PolicyRule) bool { return slices.Contains(r.Resources, resource) })
	x.Kubectl(x.t, "patch", "clusterrole", name, "--type=json", "-p",
		fmt.Sprintf(`[{"op": "replace", "path": "/rules/%d/verbs", "value": ["get"]}]`, i))
}

func (x tenant) service(name string) *corev1.Service {
	x.t.Helper()
	s := new(corev1.Service)
	lab.Check(x.t, x.get(name, s))
	return s
}

// service has one TCP port, unless spec lists others.
func service(name, annotations, spec string) string {
	if !strings.Contains(spec, "ports:") {
		spec = "ports: [{name: tcp, port: 80}], " + spec
	}
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}}, "+
		"spec: {type: LoadBalancer, %s}}", name, annotations, spec)
}

func resource(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: rivora.zyvor.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}",
		kind, name, spec)
}

func pool(name, addresses, spec string) string {
	return resource("AddressPool", name, fmt.Sprintf("addresses: [%s], %s", addresses, spec))
}

// ownPool is one that no other story can take from.
func (x tenant) ownPool(addresses, spec string) string {
	return pool(x.namespace, addresses,
		fmt.Sprintf("namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}, %s", x.namespace, spec))
}

func policy(name, service, spec string) string {
	return resource("ServicePolicy", name, fmt.Sprintf("targetRef: {name: %s}, %s", service, spec))
}

func addresses(s *corev1.Service) string {
	var list []string
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		list = append(list, ingress.IP)
	}
	return strings.Join(list, " ")
}

func says(conditions []metav1.Condition, kind, reason string, words ...string) error {
	c := meta.FindStatusCondition(conditions, kind)
	if c == nil || c.Reason != reason {
		return fmt.Errorf("%s is %+v, want the reason %s", kind, c, reason)
	}
	return lab.Contains(c.Message, words...)
}

// shows waits until a Service has these addresses, and says so or says why not.
func (x tenant) shows(name, want, reason string, words ...string) (s *corev1.Service) {
	x.t.Helper()
	lab.Eventually(x.t, func() error {
		s = x.service(name)
		if err := says(s.Status.Conditions, "rivora.zyvor.dev/Ready", reason, words...); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return lab.Equal(name, addresses(s), want)
	})
	return s
}

func (x tenant) has(name, want string) *corev1.Service {
	x.t.Helper()
	return x.shows(name, want, "Assigned")
}

// address waits until a Service has one, and returns those of both families.
func (x tenant) address(name string) (a lab.Addrs) {
	x.t.Helper()
	lab.Eventually(x.t, func() error {
		return says(x.service(name).Status.Conditions, "rivora.zyvor.dev/Ready", "Assigned")
	})
	for text := range strings.FieldsSeq(addresses(x.service(name))) {
		if addr := netip.MustParseAddr(text); addr.Is4() {
			a.V4 = addr
		} else {
			a.V6 = addr
		}
	}
	return a
}

// event waits for one on the named object.
func (x tenant) event(name, kind, reason string, words ...string) {
	x.t.Helper()
	lab.Eventually(x.t, func() error {
		var (
			list corev1.EventList
			text string
		)
		lab.Check(x.t, x.API.List(context.Background(), &list, client.MatchingFields{
			"involvedObject.name": name,
			"type":                kind,
			"reason":              reason,
		}))
		for _, e := range list.Items {
			if e.InvolvedObject.Namespace == "" || e.InvolvedObject.Namespace == x.namespace {
				text += e.Reason + ": " + e.Message + "\n"
			}
		}
		return lab.Contains(text, append(words, reason)...)
	})
}

// nextSecond makes the next object younger than the last, as far as their timestamps can tell.
func nextSecond() { time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) }

func logs(t *testing.T, p *lab.Process, parts ...string) {
	t.Helper()
	lab.Eventually(t, func() error { return lab.Contains(p.Output(), parts...) })
}
