package translate

import (
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	gw "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/internal/gateway"
)

// services is a cluster in which each Service has port 80, and the endpoints under its name.
type services map[string][]discoveryv1.Endpoint

func (services) NamespaceLabels(string) labels.Set  { return nil }
func (services) Grants(string) []*gw.ReferenceGrant { return nil }

func (s services) Service(name types.NamespacedName) *corev1.Service {
	if s[name.Name] == nil {
		return nil
	}
	return &corev1.Service{
		Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}}},
	}
}

func (s services) slices(name types.NamespacedName) []*discoveryv1.EndpointSlice {
	ports := []discoveryv1.EndpointPort{{Port: new(int32(80))}}
	return []*discoveryv1.EndpointSlice{{AddressType: discoveryv1.AddressTypeIPv4, Ports: ports, Endpoints: s[name.Name]}}
}

func TestARouteDividesFlowsByTheWeightsOfItsServices(t *testing.T) {
	ready := func(addr string) discoveryv1.Endpoint { return discoveryv1.Endpoint{Addresses: []string{addr}} }
	terminating := ready("10.0.0.9")
	terminating.Conditions.Terminating = new(true)
	cluster := services{
		"one":  {ready("10.0.0.1")},
		"two":  {ready("10.0.0.2"), ready("10.0.0.3")},
		"same": {ready("10.0.0.1")},
		"old":  {terminating},
	}
	var g gw.Gateway
	if err := yaml.Unmarshal([]byte(`{metadata: {name: edge}, spec: {listeners: [{port: 80, protocol: TCP}]}, status: {
		addresses: [{value: 192.0.2.100}], conditions: [{type: rivora.zyvor.dev/Forwarding, reason: Pods}]}}`),
		&g); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		weights map[string]int32
		want    string
	}{
		{map[string]int32{"one": 1, "two": 1}, "refused 0, .1 x1000 ready, .2 x500 ready, .3 x500 ready"},
		{map[string]int32{"one": 1, "same": 1, "two": 2}, "refused 0, .1 x1000 ready, .2 x500 ready, .3 x500 ready"},
		{map[string]int32{"one": 3, "missing": 1}, "refused 0.25, .1 x1000 ready"},
		{map[string]int32{"one": 0, "old": 1}, "refused 0, .1 x1 unready, .9 x1000 ready"},
		{map[string]int32{"one": 1, "old": 1}, "refused 0, .1 x1000 ready, .9 x1000 ready"},
		{map[string]int32{"old": 1}, "refused 0, .9 x1000 draining"},
	} {
		var route gw.TCPRoute
		route.Spec.ParentRefs = []gw.ParentReference{{Name: "edge"}}
		route.Spec.Rules = make([]gw.TCPRouteRule, 1)
		for name, weight := range c.weights {
			ref := gw.BackendRef{Weight: &weight}
			ref.Name = gw.ObjectName(name)
			ref.Port = new(gw.PortNumber(80))
			route.Spec.Rules[0].BackendRefs = append(route.Spec.Rules[0].BackendRefs, ref)
		}
		in := Gateway{
			Gateway: &g,
			Cluster: cluster,
			Routes:  []*gateway.Route{gateway.TCP(&route)},
			Slices:  cluster.slices,
			Served:  []netip.Addr{netip.MustParseAddr("192.0.2.100")},
		}
		v := (&Cluster{Timing: model.DefaultTiming()}).Gateway(in).VIPs[0]
		got := fmt.Sprint("refused ", v.RefusedShare)
		for _, b := range v.Backends {
			got += fmt.Sprintf(", .%d x%d %s", b.Addr.Addr().As4()[3], b.Weight, b.Readiness)
		}
		if got != c.want {
			t.Errorf("%v: got %s, want %s", c.weights, got, c.want)
		}
	}
}
