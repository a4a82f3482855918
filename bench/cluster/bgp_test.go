package cluster_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/bench/cluster"
	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/bench/router"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// reports waits until an Appliance has a peer of this origin whose status has all the parts.
func (s site) reports(origin string, parts ...string) {
	s.t.Helper()
	lab.Eventually(s.t, func() error {
		var a v1alpha1.Appliance
		err := s.get("lb-1", &a)
		for _, p := range a.Status.BGPPeers {
			if p.Origin == origin {
				return lab.Contains(fmt.Sprintf("%+v", p), parts...)
			}
		}
		return fmt.Errorf("%s is not among %+v: %w", origin, a.Status.BGPPeers, err)
	})
}

func secret(password string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: rack}, stringData: {password: %q}}", password)
}

func pinned(address string) string {
	return "loadBalancerIP: " + address + ", allocateLoadBalancerNodePorts: false"
}

func TestBGP(t *testing.T) {
	s := newSite(t, lab.Options{}, "")
	system := tenant{s.Cluster, t, cluster.Namespace}
	frr := router.FRR.Start(t, s.Router, router.Options{NoBFD: true})
	bird := router.BIRD.Start(t, s.Join(t, "rack", lab.OnLAN(4), 1), router.Options{NoBFD: true, Password: "hunter2"})
	routers := func(t *testing.T, routes ...string) {
		t.Helper()
		frr.Await(t, routes...)
		bird.Await(t, routes...)
	}
	s.apply(pool("routed", "203.0.113.0/24, 10.1.0.0/16", "autoAssign: false"))
	s.StartController(t)
	const bgp = "bgp: {asn: 65001, drainDelay: 1s, peers: [{address: 192.0.2.1, asn: 65000}]}"
	s.weir = s.NewWeir(t, s.File(t, "", bgp, "labels: {rack: a}")).Start(t)
	const route = "203.0.113.10/32 192.0.2.2"
	first := frr.Session(t, s.Balancer.V4)

	s.apply(resource("BGPPeer", "rack",
		"address: 192.0.2.4, asn: 65000, passwordSecretRef: {name: rack}, nodeSelector: {matchLabels: {rack: a, zone: z}}"))
	s.story("a peer needs its labels and its Secret", func(t *testing.T, s site) {
		s.serve("web", "", pinned("203.0.113.10"), s.a)
		frr.Await(t, route)
		s.served("web", "True", "Served")
		s.reach("tcp", web(s.address("web").V4), "a")
		lab.Check(t, lab.Equal("peers", len(s.weir.Status(t).Peers), 1))

		s.apply("{apiVersion: v1, kind: Node, metadata: {name: lb-1, labels: {zone: z}}}")
		s.reports("BGPPeer rack", "State:refused", "Secret weir-system/rack does not exist")
		system.apply(secret("stale"))
		s.reports("BGPPeer rack", "State:connecting", "check the password")
		system.apply(secret("hunter2\n"))
		bird.Await(t, route)
		s.reports("BGPPeer rack", "State:established", "Advertised:1")
		lab.Check(t, lab.Contains(s.Kubectl(t, "get", "appliances"), " 2/2 "))

		session := bird.Session(t, s.Balancer.V4)
		s.Kubectl(t, "label", "appliance/lb-1", "zone=z") // so that the Node can go
		s.Kubectl(t, "delete", "--namespace", cluster.Namespace, "rolebinding/weir-appliance")
		time.Sleep(4 * time.Second) // in which it fails to read the Secret
		lab.Check(t, lab.Equal("session", bird.Session(t, s.Balancer.V4), session))
		s.Helm(t, "upgrade", "--reuse-values", "weir", chart)
	})
	second := bird.Session(t, s.Balancer.V4)

	s.story("for one address the file wins, and then the oldest", func(_ *testing.T, s site) {
		s.apply(resource("BGPPeer", "tor", "address: 192.0.2.1, asn: 7"),
			resource("BGPPeer", "a-younger", "address: 192.0.2.4, asn: 7"),
			resource("BGPPeer", "internal", "address: 198.51.100.9, asn: 65001, multihop: 2"))
		s.reports("BGPPeer tor", "State:refused", "the file has this address")
		s.reports("BGPPeer a-younger", "State:refused", "BGPPeer rack has this address")
		s.reports("BGPPeer internal", "State:refused", "our own AS")
	})

	s.story("policies shape the route", func(t *testing.T, s site) {
		const key = "rivora.zyvor.dev/shared-vip: both"
		s.apply(policy("web", "web", "bgp: {communities: ['65001:7'], peers: [192.0.2.4, 192.0.2.99]}"),
			policy("dns", "dns", "bgp: {communities: ['65001:1:8']}"))
		s.serve("web", key, pinned("203.0.113.10"), s.a)
		s.serve("dns", key, "ports: [{name: udp, port: 53, protocol: UDP}]", s.a)
		bird.Await(t, route+" 65001:1:8 65001:7")
		frr.Await(t)
		s.awaitAccepted("web", "Accepted", "[192.0.2.99]", "matches nothing")
		s.event("web", "Warning", "Accepted", "192.0.2.99")

		s.apply(policy("web", "web", "bgp: {communities: [blackhole], peers: [192.0.2.4]}"))
		s.awaitAccepted("web", "Invalid", "blackhole is not allowed")
		bird.Await(t, route+" 65001:1:8")
		frr.Await(t)
		lab.Check(t, s.weir.Reload(t, s.File(t, "allowedCommunities: [blackhole]", bgp, "labels: {rack: a}")))
		s.awaitAccepted("web", "Accepted")
		s.awaitAccepted("dns", "Invalid", "65001:1:8 is not allowed")
		bird.Await(t, route+" 65535:666")
	})

	s.story("the route lasts as long as flows drain", func(t *testing.T, s site) {
		open := s.serveRouted(frr)
		s.endpoints("web", endpoint{s.a, "ready: false, serving: false, terminating: true"})
		s.backends("web", "a unready")
		lab.Check(t, lab.Equal("route", s.weir.VIPs(t)[0].Route, "announced"))
		open.Echo(t, 100)
		lab.Check(t, open.Close())
		routers(t)

		s.apply(policy("web", "web", "bgp: {keepAnnouncing: true}"))
		routers(t, route)
		s.apply(policy("web", "web", "bgp: {minHealthyBackends: 2}"))
		s.serve("web", "", pinned("203.0.113.10"), s.a)
		routers(t)
		s.served("web", "False", "NotAnnounced", "no BGP peer has its route")
		s.serve("web", "", pinned("203.0.113.10"), s.a, s.b)
		routers(t, route)
	})

	s.story("500 Services come and go", func(t *testing.T, s site) {
		s.serveRouted(frr)
		changes := s.Router.Start(t, "ip", "monitor", "route")
		want := []string{route}
		for i := range 500 {
			name := fmt.Sprint("many", i)
			address := fmt.Sprintf("10.1.%d.%d", i/250, 1+i%250)
			lab.Check(t, s.try(slice(name, name, "IPv4", lab.EchoPort, fmt.Sprintf("{addresses: [%s]}", s.a.V4))))
			lab.Check(t, s.try(strings.Replace(service(name, "", pinned(address)),
				"annotations:", "labels: {many: 'yes'}, annotations:", 1)))
			want = append(want, address+"/32 192.0.2.2")
		}
		routers(t, want...)
		lab.Check(t, s.API.DeleteAllOf(context.Background(), &corev1.Service{},
			client.InNamespace(s.namespace), client.HasLabels{"many"}))
		routers(t, route)
		lab.Check(t, lab.Contains(changes.Output(), "Deleted 10.1.1.250"))
		lab.Check(t, lab.Equal("another route has flapped",
			strings.Contains(changes.Output(), "Deleted 203.0.113.10"), false))
	})

	s.story("draining", func(t *testing.T, s site) {
		s.serveRouted(frr)
		output, _ := s.Balancer.Try(t, binary, "drain", "--state-dir", s.weir.StateDir)
		lab.Check(t, lab.Contains(output, "the last ready appliance", "--force"))
		s.weir.Run(t, "drain", "--force")
		routers(t)
		s.weir.Run(t, "undrain")

		other := s.Join(t, "balancer2", lab.OnLAN(3), 1).NewWeir(t, binary,
			strings.Replace(s.File(t, "", bgp), "lb-1", "lb-2", 1)).Start(t)
		frr.Await(t, route, "203.0.113.10/32 192.0.2.3")
		lab.Eventually(t, func() error {
			_, err := other.Host.Try(t, binary, "drain", "--state-dir", other.StateDir)
			return err
		})
		frr.Await(t, route)
		output, _ = s.Balancer.Try(t, binary, "drain", "--state-dir", s.weir.StateDir)
		lab.Check(t, lab.Contains(output, "the last ready appliance"))

		s.Kubectl(t, "patch", "appliance/lb-1", "--type=merge", "-p", `{"spec": {"drain": true}}`)
		routers(t)
		output, _ = s.Balancer.Try(t, binary, "undrain", "--state-dir", s.weir.StateDir)
		lab.Check(t, lab.Contains(output, "spec.drain"))
		s.Kubectl(t, "wait", "appliance/lb-1", "--for=jsonpath={.status.drain}=drained")
		s.Kubectl(t, "patch", "appliance/lb-1", "--type=merge", "-p", `{"spec": {"drain": false}}`)
		routers(t, route)
	})

	lab.Check(t, lab.Equal("FRR's session, after all that", frr.Session(t, s.Balancer.V4), first))
	lab.Check(t, lab.Equal("BIRD's session", bird.Session(t, s.Balancer.V4), second))

	t.Log("Peers and their passwords outlast the API server.")
	s.serveRouted(frr)
	shown := s.weir.Output() + s.weir.Run(t, "status", "-o", "json") + s.Kubectl(t, "get", "appliances", "-o", "yaml")
	s.APIServer.Kill()
	s.weir.Stop(t)
	routers(t)
	s.weir.Start(t)
	routers(t, route)
	saved, err := os.ReadFile(filepath.Join(s.weir.StateDir, "cluster.json"))
	lab.Check(t, err)
	lab.Check(t, lab.Equal("the password is shown", strings.Contains(shown+string(saved), "hunter2"), false))

	s.StartAPIServer(t)
	system.remove(secret(""))
	bird.Await(t)
	frr.Await(t, route)
}

// serveRouted returns a connection to a Service named web, which the router has brought to the appliance.
func (s site) serveRouted(r *router.Router) *lab.Conn {
	s.t.Helper()
	vip := s.serve("web", "", pinned("203.0.113.10"), s.a).V4
	r.AwaitForwarding(s.t, vip, s.Balancer.Addrs)
	// That may be the route of the last story's Service, which the router is about to withdraw.
	var conn *lab.Conn
	lab.Eventually(s.t, func() (err error) {
		conn, err = s.Client.TryDial("tcp", web(vip), lab.Patience/4)
		return err
	})
	s.t.Cleanup(func() { _ = conn.Close() })
	return conn
}
