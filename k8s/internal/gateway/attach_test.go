package gateway

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	gw "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A cluster has the Services shop/db, bank/db and shop/alias. The Namespace bank has the label tier: gold.
type cluster struct {
	t      *testing.T
	grants []*gw.ReferenceGrant
}

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func (cluster) NamespaceLabels(name string) labels.Set {
	if name == "bank" {
		return labels.Set{"tier": "gold"}
	}
	return nil
}

func (c cluster) Service(name types.NamespacedName) *corev1.Service {
	switch name.Name {
	case "db":
		return parse[corev1.Service](c.t, "spec: {ports: [{port: 5432, protocol: TCP}, {port: 53, protocol: UDP}]}")
	case "alias":
		return parse[corev1.Service](c.t, "spec: {type: ExternalName}")
	}
	return nil
}

func (c cluster) Grants(namespace string) []*gw.ReferenceGrant {
	if namespace == "bank" {
		return c.grants
	}
	return nil
}

func edge(t *testing.T, listeners string) *gw.Gateway {
	return parse[gw.Gateway](t, "metadata: {namespace: shop, name: edge}, spec: {listeners: ["+listeners+"]}")
}

func route(t *testing.T, namespace, name, ref string) *Route {
	return TCP(parse[gw.TCPRoute](t,
		fmt.Sprintf("metadata: {namespace: %s, name: %s}, spec: {parentRefs: [{%s}]}", namespace, name, ref)))
}

func TestWhichRoutesAListenerTakes(t *testing.T) {
	const (
		named      = "name: edge, namespace: shop"
		notAllowed = "NotAllowedByListeners"
		noParent   = "NoMatchingParent"
		gold       = "namespaces: {from: Selector, selector: {matchLabels: {tier: gold}}}"
	)
	for name, c := range map[string]struct{ protocol, allowed, namespace, ref, want string }{
		"its own namespace":       {"TCP", "", "shop", "name: edge", ""},
		"another namespace":       {"TCP", "", "bank", named, notAllowed},
		"all namespaces":          {"TCP", "namespaces: {from: All}", "bank", named, ""},
		"a selected namespace":    {"TCP", gold, "bank", named, ""},
		"an unselected namespace": {"TCP", gold, "shop", named, notAllowed},
		"a namesake's route":      {"TCP", "namespaces: {from: All}", "bank", "name: edge", noParent},
		"another kind of parent":  {"TCP", "", "shop", "name: edge, kind: Service", noParent},
		"its section and port":    {"TCP", "", "shop", "name: edge, sectionName: l, port: 80", ""},
		"another section":         {"TCP", "", "shop", "name: edge, sectionName: m", noParent},
		"another port":            {"TCP", "", "shop", "name: edge, port: 81", noParent},
		"another protocol":        {"UDP", "", "shop", named, notAllowed},
		"only another kind":       {"TCP", "kinds: [{kind: HTTPRoute}]", "shop", named, notAllowed},
		"its kind among others":   {"TCP", "kinds: [{kind: HTTPRoute}, {kind: TCPRoute}]", "shop", named, ""},
	} {
		g := edge(t, fmt.Sprintf("{name: l, port: 80, protocol: %s, allowedRoutes: {%s}}", c.protocol, c.allowed))
		r := route(t, c.namespace, "r", c.ref)
		listeners := Listeners(cluster{t: t}, g, []*Route{r})
		got := Accepts(listeners, r, r.Parents[0])
		if attached := len(listeners[0].Routes) > 0; got.Reason != c.want || attached != got.OK() {
			t.Errorf("%s: got %+v, and attached is %t", name, got, attached)
		}
	}
}

func TestTheOldestRouteHasTheTrafficAndThenTheLowestName(t *testing.T) {
	newer := route(t, "shop", "a", "name: edge")
	newer.SetCreationTimestamp(metav1.Unix(1, 0))
	routes := []*Route{newer, route(t, "shop", "c", "name: edge"), route(t, "shop", "b", "name: edge")}
	listeners := Listeners(cluster{t: t}, edge(t, "{name: l, port: 80, protocol: TCP}"), routes)
	if got := fmt.Sprint(listeners[0].Routes); got != "[TCPRoute shop/b TCPRoute shop/c TCPRoute shop/a]" {
		t.Error(got)
	}
	if got := Accepts(listeners, newer, newer.Parents[0]); !got.OK() || !strings.Contains(got.Message, "an older one") {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyTCPAndUDPAreServedAndNotBesideHTTP(t *testing.T) {
	g := edge(t, "{port: 80, protocol: HTTP}, {port: 80, protocol: TCP}, {port: 80, protocol: UDP}, {port: 81, "+
		"protocol: TCP}")
	var got []string
	for _, l := range Listeners(cluster{t: t}, g, nil) {
		got = append(got, l.Refusal.Reason)
	}
	if want := []string{"UnsupportedProtocol", "ProtocolConflict", "", ""}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALabelledServiceAttachesToTheListenersOfItsPorts(t *testing.T) {
	s := parse[corev1.Service](t, "metadata: {namespace: shop, name: dns}, spec: {ports: [{port: 53, protocol: UDP}]}")
	if origins := Labelled(s).Origins(); len(origins) > 0 {
		t.Fatalf("without labels it names %v", origins)
	}
	s.Labels = map[string]string{v1alpha1.LabelGatewayName: "edge"}
	g := edge(t, "{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 54, protocol: UDP}")
	var got []int
	for _, l := range Listeners(cluster{t: t}, g, []*Route{Labelled(s)}) {
		got = append(got, len(l.Resolve(cluster{t: t})))
	}
	if !slices.Equal(got, []int{1, 0, 0}) {
		t.Errorf("the listeners have %v backends", got)
	}
}

func TestAGatewayWithParametersOrHostnamesIsRefused(t *testing.T) {
	for fields, want := range map[string]string{
		"addresses: [{value: 192.0.2.1}]":            "",
		"addresses: [{type: Hostname, value: a}]":    "UnsupportedAddress",
		"infrastructure: {parametersRef: {name: a}}": "InvalidParameters",
	} {
		if got := Refusal(parse[gw.Gateway](t, "spec: {"+fields+"}")); got.Reason != want {
			t.Errorf("%s: got %+v", fields, got)
		}
	}
}
