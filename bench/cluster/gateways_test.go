package cluster_test

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/bench/cluster"
	"github.com/weir-lb/weir/bench/lab"
)

func installGatewayAPI(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api").Output()
	lab.Check(t, err)
	for _, plural := range []string{"gatewayclasses", "gateways", "tcproutes", "udproutes", "referencegrants"} {
		c.Kubectl(t, "create", "-f", filepath.Join(strings.TrimSpace(string(dir)),
			"config/crd/standard/gateway.networking.k8s.io_"+plural+".yaml"))
	}
	c.Kubectl(t, "wait", "--for=condition=Established", "crd", "--all")
}

func gatewayAPI(kind, name, spec string) string {
	return strings.Replace(resource(kind, name, spec), "rivora.zyvor.dev/v1alpha1", "gateway.networking.k8s.io/v1", 1)
}

func gatewayClass(name, controller string) string {
	return gatewayAPI("GatewayClass", name, "controllerName: "+controller)
}

func gateway(name, spec string, listeners ...string) string {
	return gatewayAPI("Gateway", name,
		fmt.Sprintf("gatewayClassName: weir, listeners: [{%s}], %s", strings.Join(listeners, "}, {"), spec))
}

func route(kind, name, parent string, backends ...string) string {
	return gatewayAPI(kind, name, fmt.Sprintf("parentRefs: [{%s}], rules: [{backendRefs: [{port: 80, %s}]}]",
		parent, strings.Join(backends, "}, {port: 80, ")))
}

func current(object metav1.Object, conditions []metav1.Condition) (err error) {
	for _, c := range conditions {
		err = errors.Join(err, lab.Equal(c.Type+"'s generation", c.ObservedGeneration, object.GetGeneration()))
	}
	return err
}

// gateway waits until a condition has a reason, and all are current.
func (x tenant) gateway(name, kind, reason string, words ...string) (g gw.Gateway, addrs []netip.Addr) {
	x.t.Helper()
	lab.Eventually(x.t, func() error {
		g = gw.Gateway{}
		lab.Check(x.t, x.get(name, &g))
		return errors.Join(says(g.Status.Conditions, kind, reason, words...), current(&g, g.Status.Conditions))
	})
	for _, a := range g.Status.Addresses {
		addrs = append(addrs, netip.MustParseAddr(a.Value))
	}
	return g, addrs
}

func (x tenant) routed(name, kind, reason string, words ...string) {
	x.t.Helper()
	lab.Eventually(x.t, func() error {
		var r gw.TCPRoute
		lab.Check(x.t, x.get(name, &r))
		if len(r.Status.Parents) != 1 {
			return fmt.Errorf("%s has the parents %+v", name, r.Status.Parents)
		}
		return errors.Join(
			says(r.Status.Parents[0].Conditions, kind, reason, words...),
			current(&r, r.Status.Parents[0].Conditions))
	})
}

// behind makes a Service of type ClusterIP, unless spec says otherwise.
func (x tenant) behind(name, labels, spec string, pods ...cluster.Pod) {
	x.t.Helper()
	x.apply(fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, labels: {%s}}, spec: {%s, %s}}",
		name, labels, echoPorts, spec))
	var list []endpoint
	for _, p := range pods {
		list = append(list, ready(p))
	}
	x.endpoints(name, list...)
}

// shares waits until each outcome has about its part of new flows, in per cent.
func (s site) shares(network string, to netip.AddrPort, want map[string]int) {
	s.t.Helper()
	lab.Eventually(s.t, func() (err error) {
		got := make(map[string]int)
		for range 300 {
			if c, err := s.Client.TryDial(network, to, lab.Patience/20); err == nil {
				got[c.Backend]++
				_ = c.Close()
			} else if errors.Is(err, syscall.ECONNREFUSED) {
				got["refused"]++
			} else {
				return err
			}
		}
		for outcome, n := range got {
			err = errors.Join(
				err,
				lab.Equal(fmt.Sprint(got, " is near ", want),
					want[outcome] > 0 && max(n/3-want[outcome], want[outcome]-n/3) < 8, true))
		}
		return err
	})
}

func TestGateways(t *testing.T) {
	s := newSite(t, lab.Options{}, "")
	whole := t // what starts within a story would end with it
	controller := s.StartController(t)
	s.weir = s.NewWeir(t, s.File(t, "")).Start(t)
	if text := s.weir.Run(t, "status") + controller.Output(); strings.Contains(strings.ToLower(text), "gateway") {
		t.Fatalf("without the CRDs, there is talk of them:\n%s", text)
	}
	installGatewayAPI(t, s.Cluster)
	page, err := os.ReadFile("../../docs/gateway-api.md")
	lab.Check(t, err)
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1) {
		s.apply(string(block[1]))
	}
	s.gateway("edge", "Programmed", "Programmed")
	const tcp, udp = "name: tcp, protocol: TCP, port: 80", "name: udp, protocol: UDP, port: 80"

	s.story("weights are those of Services, and an invalid one keeps its share", func(t *testing.T, s site) {
		s.behind("one", "", "", s.a)
		s.behind("two", "", "type: LoadBalancer, loadBalancerClass: example.org/other", s.b, s.c)
		backends := []string{"name: one, weight: 50", "name: two, weight: 30", "name: none, weight: 20"}
		s.apply(gateway("g", "addresses: [{type: IPAddress}, {value: '2001:db8:1::150'}]", tcp, udp),
			route("TCPRoute", "r", "name: g", backends...), route("UDPRoute", "r", "name: g, port: 80", backends...))
		_, addrs := s.gateway("g", "Programmed", "Programmed")
		s.routed("r", "ResolvedRefs", "BackendNotFound", "/none")
		lab.Check(t, lab.Equal("the pinned address", addrs[1].String(), "2001:db8:1::150"))
		each(lab.Addrs{V4: addrs[0], V6: addrs[1]}, func(network string, to netip.AddrPort) {
			s.shares(network, to, map[string]int{"a": 50, "b": 15, "c": 15, "refused": 20})
		})
		s.untouched("two")
		lab.Check(t, lab.Contains(s.synProxies(), "tcp auto"))

		s.apply(route("TCPRoute", "r", "name: g", backends[:2]...))
		s.routed("r", "ResolvedRefs", "ResolvedRefs")
		s.shares("tcp", web(addrs[0]), map[string]int{"a": 62, "b": 19, "c": 19})
		s.endpoints("two", terminating(s.b))
		s.shares("tcp", web(addrs[0]), map[string]int{"a": 62, "b": 38})
		c := s.dialUntil(web(addrs[0]), s.a)
		s.apply(route("TCPRoute", "r", "name: g", "name: one, weight: 0", "name: two"))
		s.endpoints("two", ready(s.b))
		s.shares("tcp", web(addrs[0]), map[string]int{"b": 100})
		c.Echo(t, 100)

		t.Log("A new controller gives the address to nobody else.")
		controller.Kill()
		s.apply(service("rival", "rivora.zyvor.dev/addresses: "+addrs[0].String(), ""))
		controller = s.StartController(whole, "--leader-elect=false")
		s.shows("rival", "", "AddressInUse", "Gateway g")
		s.remove(gateway("g", ""))
		s.has("rival", addrs[0].String())
		awaitEnd(t, c)
	})

	s.story("other namespaces need permission, and the oldest route wins", func(t *testing.T, s site) {
		guest := newTenant(t, s.Cluster, "-guest")
		s.behind("own", "", "", s.a)
		guest.behind("theirs", "", "", s.b)
		s.apply(gateway("g", "",
			tcp+", allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {edge: 'yes'}}}}"))
		_, addrs := s.gateway("g", "Programmed", "Programmed")
		guest.apply(route("TCPRoute", "old", "name: g, namespace: "+s.namespace, "name: own, namespace: "+s.namespace))
		guest.routed("old", "Accepted", "NotAllowedByListeners")
		nextSecond()
		guest.apply(route("TCPRoute", "a-new", "name: g, namespace: "+s.namespace, "name: theirs"),
			route("TCPRoute", "lost", "name: g, sectionName: udp, namespace: "+s.namespace, "name: theirs"))
		guest.routed("lost", "Accepted", "NoMatchingParent")

		s.Kubectl(t, "label", "namespace", guest.namespace, "edge=yes")
		guest.routed("a-new", "Accepted", "Accepted", "an older one")
		guest.routed("old", "ResolvedRefs", "RefNotPermitted")
		s.shares("tcp", web(addrs[0]), map[string]int{"refused": 100})
		grant := gatewayAPI("ReferenceGrant", "grant",
			"from: [{group: gateway.networking.k8s.io, kind: TCPRoute, namespace: "+guest.namespace+
				"}], to: [{group: '', kind: Service, name: own}]")
		s.apply(grant)
		s.shares("tcp", web(addrs[0]), map[string]int{"a": 100})
		c := s.Client.Dial(t, "tcp", web(addrs[0]))
		s.remove(grant)
		awaitEnd(t, c)
		guest.remove(route("TCPRoute", "old", ""))
		s.shares("tcp", web(addrs[0]), map[string]int{"b": 100})
	})

	s.story("a Service with the labels attaches itself", func(t *testing.T, s site) {
		const labels = "service.route.lbapi.run.tanzu.vmware.com/gateway-name: g, " +
			"service.route.lbapi.run.tanzu.vmware.com/gateway-namespace: "
		newTenant(t, s.Cluster, "-other").behind("intruder", labels+s.namespace, "", s.c)
		nextSecond()
		s.behind("foreign", labels+s.namespace,
			"type: LoadBalancer, loadBalancerClass: example.org/other, loadBalancerSourceRanges: [198.51.100.0/24]", s.a)
		s.behind("plain", labels+s.namespace, "type: LoadBalancer", s.b)
		s.apply(gateway("g", "", tcp, udp, "name: other, protocol: TCP, port: 81"))
		_, addrs := s.gateway("g", "Programmed", "Programmed")
		s.shares("tcp", web(addrs[0]), map[string]int{"a": 100})
		s.shares("udp", web(addrs[0]), map[string]int{"a": 100})
		s.refused("tcp", netip.AddrPortFrom(addrs[0], 81))
		_, err := s.Router.TryDial("tcp", web(addrs[0]), lab.Patience/50)
		lab.Check(t, lab.Equal("its source ranges hold", lab.TimedOut(err), true))
		s.untouched("foreign")
		s.shows("plain", "", "AttachedToGateway", "/g")
		s.Kubectl(t, "label", "--namespace", s.namespace, "service/foreign",
			"service.route.lbapi.run.tanzu.vmware.com/gateway-name-")
		s.shares("tcp", web(addrs[0]), map[string]int{"b": 100})
	})

	s.story("a Gateway takes over the address of a Service with the labels, whose policy holds", func(t *testing.T, s site) {
		const addr = "192.0.2.141"
		s.behind("old", "service.route.lbapi.run.tanzu.vmware.com/gateway-name: g",
			"type: LoadBalancer, loadBalancerClass: ako.vmware.com/avi-lb", s.a)
		s.give("old", addr)
		s.apply(policy("old", "old", "firewall: [{action: allow, protocol: tcp}]"),
			gateway("a-claimant", "addresses: [{value: "+addr+"}]", tcp))
		s.gateway("a-claimant", "Programmed", "AddressNotUsable", "Service old")
		s.apply(gateway("g", "addresses: [{value: "+addr+"}]", tcp, udp))
		_, addrs := s.gateway("g", "Programmed", "Programmed")
		lab.Check(t, lab.Equal("its address", addrs[0].String(), addr))
		s.awaitAccepted("old", "Accepted", "only where Gateway")
		s.shares("tcp", web(addrs[0]), map[string]int{"a": 100})
		_, err := s.Client.TryDial("udp", web(addrs[0]), lab.Patience/50)
		lab.Check(t, lab.Equal("its firewall holds", lab.TimedOut(err), true))

		s.apply(gateway("g",
			"infrastructure: {parametersRef: {group: example.org, kind: Tuning, name: x}}, addresses: [{value: "+addr+
				"}]", tcp, udp))
		s.gateway("g", "Programmed", "Invalid", "are served on the addresses that it had")
		s.remove(policy("old", "old", ""))
		s.shares("udp", web(addrs[0]), map[string]int{"a": 100})
	})

	s.story("what cannot be served says why", func(t *testing.T, s site) {
		s.apply(gateway("mixed", "", udp+", allowedRoutes: {kinds: [{kind: TCPRoute}]}",
			tcp, "name: http, protocol: HTTP, port: 80"),
			gateway("named", "addresses: [{type: Hostname, value: example.org}]", tcp),
			gateway("far", "addresses: [{value: 203.0.113.9}]", tcp))
		g, addrs := s.gateway("mixed", "Accepted", "ListenersNotValid", "tcp, http")
		lab.Check(t, errors.Join(
			says(g.Status.Listeners[0].Conditions, "ResolvedRefs", "InvalidRouteKinds"),
			says(g.Status.Listeners[1].Conditions, "Conflicted", "ProtocolConflict"),
			says(g.Status.Listeners[2].Conditions, "Accepted",
				"UnsupportedProtocol"),
			current(&g, g.Status.Listeners[2].Conditions)))
		s.apply(route("TCPRoute", "misplaced", "name: mixed, sectionName: http", "name: none"))
		s.routed("misplaced", "Accepted", "NotAllowedByListeners")
		_, none := s.gateway("named", "Accepted", "UnsupportedAddress")
		lab.Check(t, lab.Equal("addresses", len(none), 0))
		s.gateway("far", "Programmed", "AddressNotUsable", "No AddressPool offers")

		s.apply(gatewayClass("other", "example.org/other"), strings.Replace(gateway("mixed", "", tcp),
			"weir", "other", 1), strings.Replace(gateway("theirs", "", tcp), "weir", "other", 1))
		_, none = s.gateway("mixed", "Programmed", "Pending", "no longer")
		s.unserved(addrs[0])
		lab.Check(t, s.get("theirs", &g))
		lab.Check(t, errors.Join(
			lab.Equal("addresses", len(none), 0),
			lab.Contains(fmt.Sprint(g.Status.Conditions), "Waiting for controller")))
	})
}
