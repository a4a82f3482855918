package main

import (
	"context"
	"fmt"
	"net/netip"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/bench/cluster"
	"github.com/weir-lb/weir/bench/lab"
)

const (
	clusterNodes     = 100
	serviceEndpoints = 10 // of each Service
	apiWriters       = 16 // as many as the controller has
	namespace        = "default"
)

// A bigCluster is a cluster with many Services. One machine plays all the nodes and
// all the pods, and answers each connection with the address that it came to.
type bigCluster struct {
	*cluster.Cluster
	services int
	pods     int // that have been handed out
}

func (b *bench) newBigCluster(t lab.T, services int) *bigCluster {
	c := &bigCluster{Cluster: cluster.New(t, b.weir, lab.Options{}), services: services}
	c.Install(t, b.chart, "pools: {routed: {addresses: [10.0.0.0/16]}}")
	c.Router.Sh(t, "ip route add 10.0.0.0/16 via "+c.Balancer.V4.String())

	c.addNodes(t)

	var slices []*discoveryv1.EndpointSlice
	for i := range services {
		slices = append(slices, c.freshSlice(i))
	}
	c.each(t, services, func(i int) error {
		s := c.service(i)
		s.Spec = corev1.ServiceSpec{
			Type:                          corev1.ServiceTypeLoadBalancer,
			Ports:                         []corev1.ServicePort{{Port: 80}},
			AllocateLoadBalancerNodePorts: new(false),
		}
		if err := c.API.Create(context.Background(), s); err != nil {
			return err
		}
		return c.API.Create(context.Background(), slices[i])
	})
	return c
}

// addNodes starts the machine that plays the nodes and their pods.
func (c *bigCluster) addNodes(t lab.T) {
	machine := c.Join(t, "nodes", lab.OnLAN(20), 1)
	lines := []string{"ip route add local 10.128.0.0/9 dev lo"}
	for i := range clusterNodes {
		addr := lab.OnLAN(100 + i).V4.String()
		lines = append(lines, "ip address add "+addr+"/24 dev eth0")
		lab.Check(t, c.API.Create(context.Background(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node", i)},
			Spec:       corev1.NodeSpec{PodCIDRs: []string{fmt.Sprintf("10.%d.0.0/16", 128+i)}},
			Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: addr}}},
		}))
	}
	machine.Sh(t, lines...)
	listener := machine.ListenStream(t, "tcp4", fmt.Sprint(":", serverPort))
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = fmt.Fprintln(conn, "pod", conn.LocalAddr())
			_ = conn.Close()
		}
	}()
}

// each calls f with the numbers below n, several at once.
func (c *bigCluster) each(t lab.T, n int, f func(int) error) {
	var writers errgroup.Group
	writers.SetLimit(apiWriters)
	for i := range n {
		writers.Go(func() error { return f(i) })
	}
	lab.Check(t, writers.Wait())
}

func (c *bigCluster) service(i int) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("service", i)}}
}

// freshSlice gives a Service pods that none has had.
func (c *bigCluster) freshSlice(i int) *discoveryv1.EndpointSlice {
	s := &discoveryv1.EndpointSlice{
		ObjectMeta:  c.service(i).ObjectMeta,
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Port: new(int32(serverPort))}},
	}
	s.Labels = map[string]string{discoveryv1.LabelServiceName: s.Name}
	for range serviceEndpoints {
		node, n := c.pods%clusterNodes, c.pods/clusterNodes+1
		s.Endpoints = append(s.Endpoints, discoveryv1.Endpoint{
			Addresses:  []string{netip.AddrFrom4([4]byte{10, byte(128 + node), byte(n >> 8), byte(n)}).String()},
			NodeName:   new(fmt.Sprint("node", node)),
			Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
			TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: fmt.Sprint("pod", c.pods)},
		})
		c.pods++
	}
	return s
}

func (c *bigCluster) vip(t lab.T, i int) netip.AddrPort {
	s := c.service(i)
	lab.Check(t, c.API.Get(context.Background(), client.ObjectKeyFromObject(s), s))
	return netip.AddrPortFrom(netip.MustParseAddr(s.Status.LoadBalancer.Ingress[0].IP), 80)
}
