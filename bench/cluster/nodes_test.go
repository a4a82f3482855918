package cluster_test

import (
	"cmp"
	"net/netip"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

// proxied waits until kube-proxy has caught up, which shows only in flows that go to these pods and no others.
func (s site) proxied(vip lab.Addrs, pods ...string) {
	s.t.Helper()
	each(vip, func(network string, to netip.AddrPort) {
		lab.Eventually(s.t, func() error {
			seen := make(map[string]bool)
			for range 40 {
				c, err := s.Client.TryDial(network, to, 300*time.Millisecond)
				if err != nil {
					return err
				}
				seen[c.Backend] = true
				lab.Check(s.t, c.Close())
			}
			err := lab.Equal("pods that answer", len(seen), len(pods))
			for _, name := range pods {
				err = cmp.Or(err, lab.Equal(name+" answers", seen[name], true))
			}
			return err
		})
	})
}

func TestServicesReachTheirNodes(t *testing.T) {
	s := newSite(t, lab.Options{}, "backends: nodePorts")
	for _, n := range s.Nodes {
		s.StartProxy(t, n)
	}
	s.StartController(t)
	s.weir = s.NewWeir(t, s.File(t, "", "healthCheck: {interval: 200ms, timeout: 5s}")).Start(t)
	const local = dualStack + ", externalTrafficPolicy: Local"

	s.story("under Cluster, every node port leads to the pods", func(_ *testing.T, s site) {
		s.apply(service("web", "", dualStack))
		vip := s.address("web")
		s.backends("web")
		each(vip, s.refused)

		s.endpoints("web", ready(s.a))
		s.backends("web", "node1 healthy", "node2 healthy")
		s.proxied(vip, "a")
	})

	s.story("under Local, nodes weigh as much as their endpoints", func(t *testing.T, s site) {
		s.apply(service("web", "", local))
		vip := s.address("web")
		s.endpoints("web", ready(s.a), unready(s.b))
		s.backends("web", "node1 healthy", "node2 unready")
		s.proxied(vip, "a")

		s.endpoints("web", ready(s.a), ready(s.b), ready(s.c))
		s.backends("web", "node1 healthy", "node2 healthy")
		s.proxied(vip, "a", "b", "c")
		if shares := s.Client.Shares(t, "tcp", web(vip.V4), 1800); shares["a"] < 500 || shares["a"] > 700 { // five standard deviations
			t.Fatalf("shares are %v, want about 600 each", shares)
		}
	})

	s.story("healthCheckNodePort takes a node out", func(t *testing.T, s site) {
		s.apply(service("web", "", local+", healthCheckNodePort: 30900"))
		s.endpoints("web", ready(s.a), ready(s.b))
		s.backends("web", "node1 healthy", "node2 healthy")
		s.b.Node.Sh(t, "nft 'add table inet broken; add chain inet broken in { type filter hook input priority 0; }; add rule inet broken in tcp dport 30900 reject with tcp reset'")
		s.backends("web", "node1 healthy", "node2 unhealthy")
		s.proxied(s.address("web"), "a")
		s.b.Node.Sh(t, "nft delete table inet broken")
	})

	s.story("without node ports, the pods are the backends", func(_ *testing.T, s site) {
		s.reachAll(s.serve("web", "", dualStack+", allocateLoadBalancerNodePorts: false", s.a, s.b), "a b")
	})

	s.story("dsr shows pods the client, and drains a node", func(t *testing.T, s site) {
		s.apply(policy("web", "web", "mode: dsr"))
		s.judged("web", "TargetNotFound")
		s.apply(service("web", "", local+", allocateLoadBalancerNodePorts: false"))
		vip := s.address("web")
		lab.Check(t, lab.Equal("ipMode", *s.service("web").Status.LoadBalancer.Ingress[0].IPMode, "VIP"))
		s.endpoints("web", ready(s.a), ready(s.b))
		s.backends("web", "node1 healthy", "node2 healthy")
		s.proxied(vip, "a", "b")
		each(vip, func(network string, to netip.AddrPort) {
			lab.Check(t, lab.Equal("source", s.Client.Dial(t, network, to).Seen.Addr(), s.Client.Like(to.Addr())))
		})

		open := s.dialUntil(web(vip.V4), s.a)
		s.endpoints("web", terminating(s.a), ready(s.b))
		s.backends("web", "node1 draining", "node2 healthy")
		s.reachAll(vip, "b")
		open.Echo(t, 1<<20)
	})

	s.story("dsr under Cluster", func(t *testing.T, s site) {
		s.apply(policy("web", "web", "mode: dsr"), service("web", "", dualStack))
		s.endpoints("web", ready(s.b))
		lab.Eventually(t, func() error { return lab.Contains(s.weir.Run(t, "vips"), s.namespace, "dsr") })
		s.backends("web", "node1 healthy", "node2 healthy")
		s.proxied(s.address("web"), "b")
	})
}
