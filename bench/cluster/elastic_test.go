package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/weir-lb/weir/bench/cluster"
	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func eip(name, spec string) string { return resource("ElasticIP", name, spec) }

// elastic waits until an ElasticIP is ready, or is not, for a reason, and returns its address.
func (x tenant) elastic(name, reason string, words ...string) netip.Addr {
	x.t.Helper()
	var e v1alpha1.ElasticIP
	lab.Eventually(x.t, func() error {
		e = v1alpha1.ElasticIP{}
		lab.Check(x.t, x.get(name, &e))
		if err := says(e.Status.Conditions, "Ready", reason, words...); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
	return v1alpha1.IP(e.Status.Address).Addr()
}

// run tells the API server of a pod, as a kubelet would.
func (x tenant) run(name, labels string, p cluster.Pod) {
	x.t.Helper()
	manifest := fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {%s}}, "+
		"spec: {terminationGracePeriodSeconds: 0, containers: [{name: c, image: c}]}}", name, labels)
	x.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}", manifest)
	var pod corev1.Pod
	lab.Check(x.t, x.get(name, &pod))
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, PodIP: p.V4.String(), PodIPs: []corev1.PodIP{{IP: p.V4.String()}, {IP: p.V6.String()}},
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}
	lab.Check(x.t, x.API.Status().Update(context.Background(), &pod))
}

// sees waits until a new flow from a machine is answered by a backend that sees it as an address.
func sees(t *testing.T, from lab.Machine, to netip.AddrPort, backend string, as netip.Addr) (c *lab.Conn) {
	t.Helper()
	lab.Eventually(t, func() (err error) {
		c, err = from.TryDial("tcp", to, time.Second)
		if err != nil {
			return err
		}
		t.Cleanup(func() { _ = c.Close() })
		return lab.Equal(from.Name+" reaches",
			fmt.Sprint(c.Backend, " as ", c.Seen.Addr()), fmt.Sprint(backend, " as ", as))
	})
	return c
}

func awaitEnd(t *testing.T, c *lab.Conn) {
	t.Helper()
	lab.Eventually(t, func() error {
		return lab.Equal("the flow has ended", c.TryEcho(1, 300*time.Millisecond) != nil, true)
	})
}

func echo(addr netip.Addr) netip.AddrPort { return netip.AddrPortFrom(addr, lab.EchoPort) }

func TestElasticIPs(t *testing.T) {
	s := newSite(t, lab.Options{}, "")
	whole := t // what starts within a story would end with it
	controller := s.StartController(t)
	s.weir = s.NewWeir(t, s.File(t, "")).Start(t)
	lab.Serve(t, s.Client)
	page, err := os.ReadFile("../../docs/gateway.md")
	lab.Check(t, err)
	routing := regexp.MustCompile("(?s)```sh\n(.*?)```").FindSubmatch(page)[1]
	for _, n := range s.Nodes {
		n.Sh(t,
			strings.ReplaceAll(string(routing), "192.0.2.254", s.Balancer.V4.String()),
			fmt.Sprint("ip -6 route replace default via ", s.Balancer.V6))
	}

	s.story("a floating address follows its pod, and an older one keeps a target", func(t *testing.T, s site) {
		spec := "floating: {pod: {namespace: " + s.namespace + ", name: db}}, "
		s.apply(eip("db4", spec), eip("db6", spec+"ipFamily: ipv6"))
		addrs := lab.Addrs{V4: s.elastic("db4", "PodNotFound", "/db"), V6: s.elastic("db6", "PodNotFound")}
		for _, p := range []cluster.Pod{s.a, s.b} {
			s.run("db", "", p)
			for i, addr := range addrs.Both() {
				sees(t, s.Client, echo(addr), p.Name, s.Client.Both()[i])
				sees(t, p.Machine, echo(s.Client.Both()[i]), "client", addr)
			}
		}
		sees(t, s.a.Machine, echo(addrs.V4), "b", addrs.V4)

		c := s.Client.Dial(t, "tcp", echo(addrs.V4))
		nextSecond()
		s.apply(eip("a-rival", fmt.Sprintf("floating: {target: %s}", s.b.V4)),
			eip("a-claimant", fmt.Sprintf("address: %s", addrs.V4)))
		rival := s.elastic("a-rival", "Conflict", "db4", s.b.V4.String())
		s.elastic("a-claimant", "AddressInUse", "ElasticIP db4")
		s.event("a-rival", "Warning", "Conflict")
		c.Echo(t, 100)

		s.remove(eip("db4", ""))
		awaitEnd(t, c)
		sees(t, s.b.Machine, echo(s.Client.V4), "client", rival)
		lab.Check(t, lab.Equal("the freed address", s.elastic("a-claimant", "Reserved"), addrs.V4))
	})

	s.story("egress and forwards select pods", func(t *testing.T, s site) {
		s.run("a", "app: web", s.a)
		s.run("b", "app: web", s.b)
		selector := fmt.Sprintf("namespace: %s, podSelector: {matchLabels: {app: web}}", s.namespace)
		rules := fmt.Sprintf("egress: {selectors: [{%s}]}, forwards: [{port: 80, backends: [{%[1]s, port: 7000}]}, "+
			"{port: 81, sessionAffinity: ClientIP, backends: [{%[1]s, port: 7000}]}], ", selector)
		s.apply(eip("all", "egress: {sourceCIDRs: [10.244.0.0/16]}"), eip("web", rules))
		all, own := s.elastic("all", "Applied"), s.elastic("web", "Applied")
		kept := sees(t, s.a.Machine, echo(s.Client.V4), "client", own)
		moved := sees(t, s.b.Machine, echo(s.Client.V4), "client", own)
		sees(t, s.c.Machine, echo(s.Client.V4), "client", all)
		s.reach("tcp", web(own), "a b")
		lab.Check(t, lab.Contains(s.synProxies(), "tcp auto"))
		lab.Check(t, lab.Equal("backends under affinity",
			len(s.Client.Shares(t, "tcp", netip.AddrPortFrom(own, 81), 20)), 1))

		s.run("b", "app: other", s.b)
		awaitEnd(t, moved)
		sees(t, s.b.Machine, echo(s.Client.V4), "client", all)
		s.reach("tcp", web(own), "a")

		t.Log("An invalid edit changes nothing, and neither does a new controller or the loss of the API server.")
		s.apply(eip("web", rules+"firewall: [{action: drop, ports: [90-80]}]"))
		s.elastic("web", "Invalid", "spec.firewall[0].ports[0]")
		controller.Kill()
		controller = s.StartController(whole, "--leader-elect=false")
		nextSecond()
		s.apply(eip("twin", "egress: {sourceCIDRs: [10.244.0.0/16]}, vrrpInstance: 9"))
		if twin := s.elastic("twin", "Conflict", "all"); twin == all || twin == own {
			t.Fatalf("%s was given twice", twin)
		}
		s.apply(eip("twin", "egress: {sourceCIDRs: [10.245.0.0/16]}, vrrpInstance: 9"))
		s.elastic("twin", "NoGroup", "9")
		kept.Echo(t, 100)

		s.apply(eip("web", rules+"firewall: [{action: Allow, direction: egress, protocol: udp}]"))
		awaitEnd(t, kept)
		lab.Eventually(t, func() error {
			text, _ := os.ReadFile(filepath.Join(s.weir.StateDir, "cluster.json"))
			return lab.Contains(string(text), `"version":2`, `"firewall"`)
		})
		s.weir.Stop(t)
		s.Balancer.Sh(t, "ip route add unreachable 192.0.2.5")
		s.weir.Start(whole)
		sees(t, s.c.Machine, echo(s.Client.V4), "client", all)
		lab.Check(t, lab.Equal("source", s.a.Dial(t, "udp", echo(s.Client.V4)).Seen.Addr(), own))
		_, err := s.a.TryDial("tcp", echo(s.Client.V4), 300*time.Millisecond)
		lab.Check(t, lab.Equal("the firewall holds", lab.TimedOut(err), true))
	})
	s.Balancer.Sh(t, "ip route del unreachable 192.0.2.5")

	s.story("a reservation is for the namespaces that it lists", func(t *testing.T, s site) {
		other := newTenant(t, s.Cluster, "-other")
		s.apply(eip("shop", "address: 192.0.2.150, namespaces: ["+s.namespace+"]"))
		s.elastic("shop", "Reserved")
		other.apply(service("pin", "rivora.zyvor.dev/addresses: 192.0.2.150", ""),
			service("name", "rivora.zyvor.dev/elastic-ip: shop", ""))
		other.shows("pin", "", "AddressInUse", "ElasticIP shop")
		other.shows("name", "", "NotReserved", other.namespace)

		vip := s.serve("web", "rivora.zyvor.dev/elastic-ip: Shop", echoPorts, s.a).V4
		lab.Check(t, lab.Equal("address", vip, s.elastic("shop", "Claimed", s.namespace+"/web")))
		c := s.Client.Dial(t, "tcp", web(vip))
		s.apply(eip("shop", fmt.Sprintf("address: 192.0.2.150, floating: {target: %s}", s.c.V4)))
		s.elastic("shop", "Conflict", "/web")
		c.Echo(t, 100)
		s.remove(service("web", "", ""))
		sees(t, s.Client, echo(vip), "c", s.Client.V4)
		other.shows("pin", "", "AddressInUse")
	})

	s.story("a policy filters a Service, and a mistake in it opens nothing", func(t *testing.T, s site) {
		vip := s.serve("web", "", echoPorts, s.a).V4
		banned, welcome := s.Client.Dial(t, "tcp", web(vip)), s.Router.Dial(t, "tcp", web(vip))
		rules := "firewall: [{action: allow, sources: [192.0.2.0/24], ports: [80]}], flowLog: {events: [start]}, "
		s.apply(policy("web", "web", rules))
		awaitEnd(t, banned)
		s.Router.Dial(t, "udp", web(vip))
		logs(t, s.weir.Process, fmt.Sprintf(`"owner":"%s/web","direction":"ingress","protocol":"udp"`, s.namespace))

		for _, c := range [][2]string{
			{rules + "mode: dsr, bandwidth: {egress: 1G}", "replies do not pass"},
			{"firewall: [{action: allow, sources: [192.0.2.1/24]}]", "bits set past"},
		} {
			s.apply(policy("web", "web", c[0]))
			s.awaitAccepted("web", "Invalid", c[1], "firewall")
			logs(t, s.weir.Process, c[1])
			_, err := s.Client.TryDial("tcp", web(vip), 300*time.Millisecond)
			lab.Check(t, errors.Join(
				lab.Equal("it stays shut", lab.TimedOut(err), true),
				welcome.TryEcho(100, lab.Patience)))
		}

		s.apply(policy("web", "web", "bandwidth: {ingress: 8k, burst: 8k}"))
		lab.Eventually(t, func() error {
			_, _ = welcome.Write(make([]byte, 1000))
			return lab.Contains(s.weir.Run(t, "vips"), "bandwidth")
		})
	})
}
