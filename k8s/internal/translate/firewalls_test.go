package translate

import (
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/internal/policy"
)

func TestWhichPortsOfAnElasticIPLeadToAService(t *testing.T) {
	service := &corev1.Service{Spec: corev1.ServiceSpec{
		ClusterIPs: []string{"10.96.0.7"}, Ports: []corev1.ServicePort{
			{Protocol: corev1.ProtocolTCP, Port: 80, NodePort: 30080},
		},
	}}
	slice := &discoveryv1.EndpointSlice{
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Port: new(int32(8080))}},
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"10.244.1.2"}}},
	}
	key := func(protocol model.Protocol, first, last uint16) model.Key {
		return model.Key{
			Addr:     netip.AddrPortFrom(netip.MustParseAddr("192.0.2.100"), first),
			LastPort: last,
			Protocol: protocol,
		}
	}
	f := ReadFirewall(nil, []model.Key{key(model.UDP, 5000, 5100)}, service, []*discoveryv1.EndpointSlice{slice})
	nodes := map[netip.Addr]bool{netip.MustParseAddr("192.0.2.21"): true}
	for name, c := range map[string]struct {
		key           model.Key
		backend, want string
	}{
		"a pod":            {key(model.TCP, 443, 0), "10.244.1.2:8080", "[{6 {80 80} 443}]"},
		"its other port":   {key(model.TCP, 80, 0), "10.244.1.2:22", "[]"},
		"another protocol": {key(model.UDP, 80, 0), "10.244.1.2:8080", "[]"},
		"the cluster IP":   {key(model.TCP, 443, 0), "10.96.0.7:80", "[{6 {80 80} 443}]"},
		"a node port":      {key(model.TCP, 443, 0), "192.0.2.21:30080", "[{6 {80 80} 443}]"},
		"not a node":       {key(model.TCP, 443, 0), "192.0.2.22:30080", "[]"},
		"a range":          {key(model.UDP, 5050, 6000), "10.244.1.2:0", "[{17 {5050 5100} 5050}]"},
		"floating":         {key(model.All, 0, 0), "10.244.1.2:0", "[{6 {80 80} 8080} {17 {5000 5100} 5000}]"},
	} {
		v := model.VIP{Key: c.key, Backends: []model.Backend{{Addr: netip.MustParseAddrPort(c.backend)}}}
		if got := fmt.Sprint(f.exposedBy([]model.VIP{v}, nodes)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestANodePortBearsOnlyOnVIPsThatLeadToNodes(t *testing.T) {
	f := &Firewall{NodePorts: []policy.Exposure{{Protocol: 6, Ports: model.PortRange{First: 80, Last: 80}, First: 30080}}}
	cluster := &Cluster{Nodes: map[string]Node{"a": {V4: netip.MustParseAddr("192.0.2.21")}}}
	for backend, want := range map[string]bool{"192.0.2.21:30080": true, "10.244.1.2:30080": false} {
		v := model.VIP{Backends: []model.Backend{{Addr: netip.MustParseAddrPort(backend)}}}
		if got := f.Covers(v, cluster.NodeAddrs()); got != want {
			t.Errorf("%s: got %t, want %t", backend, got, want)
		}
	}
}
