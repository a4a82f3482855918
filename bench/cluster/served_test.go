package cluster_test

import (
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// served waits until a Service's condition Served has a status and a reason, and bad news is a Warning too.
func (x tenant) served(name, status, reason string, words ...string) {
	x.t.Helper()
	lab.Eventually(x.t, func() error {
		conditions := x.service(name).Status.Conditions
		if err := says(conditions, v1alpha1.ConditionServed, reason, words...); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return lab.Equal(name, string(meta.FindStatusCondition(conditions, v1alpha1.ConditionServed).Status), status)
	})
	if status != "True" {
		x.event(name, "Warning", reason, words...)
	}
}

func (x tenant) elasticServed(name, reason string) {
	x.t.Helper()
	lab.Eventually(x.t, func() error {
		var e v1alpha1.ElasticIP
		return errors.Join(x.get(name, &e), says(e.Status.Conditions, v1alpha1.ConditionServed, reason))
	})
}

func TestConditionsSayWhetherAnAddressIsServed(t *testing.T) {
	s := newSite(t, lab.Options{}, "")
	installGatewayAPI(t, s.Cluster)
	s.StartController(t)
	const nobody = "{addresses: [192.0.2.71]}, {addresses: [192.0.2.72]}, {addresses: [192.0.2.73]}"
	forward := func(backend string) string {
		return eip("e", fmt.Sprintf("forwards: [{port: 80, backends: [{address: %s, port: %d}]}]", backend, lab.EchoPort))
	}
	s.apply(
		pool("routed", "203.0.113.0/28", "autoAssign: false"),
		service("web", "", ""), service("empty", "", ""), service("routed", "rivora.zyvor.dev/address-pool: routed", ""),
		service("lost", "", ""), slice("lost-ipv4", "lost", "IPv4", lab.EchoPort, nobody),
		service("deaf", "", ""), slice("deaf-ipv4", "deaf", "IPv4", 1, fmt.Sprintf("{addresses: [%s]}", s.a.V4)),
		gatewayClass("weir", "rivora.zyvor.dev/weir"), gateway("g", "", "name: tcp, protocol: TCP, port: 80"),
		route("TCPRoute", "r", "name: g", "name: lost"), forward("192.0.2.71"))
	s.endpoints("web", ready(s.a))
	s.endpoints("routed", ready(s.a))
	s.served("web", "False", "NoAppliance")

	t.Log("An appliance starts, and can serve only one.")
	s.weir = s.NewWeir(t, s.File(t, "")).Start(t)
	s.served("web", "True", "Served")
	s.event("web", "Normal", "Served")
	s.reach("tcp", web(s.address("web").V4), "a")
	s.served("empty", "False", "NoEndpoints")
	s.served("lost", "False", "BackendsUnreachable", "0 of 3", "lb-1", "does not answer ARP")
	s.served("deaf", "False", "BackendsUnhealthy", "0 of 1")
	s.served("routed", "Unknown", "NotAnnounced", "protocol: layer2")
	s.gateway("g", v1alpha1.ConditionServed, "BackendsUnreachable")
	s.event("g", "Warning", "BackendsUnreachable")
	s.elasticServed("e", "BackendsUnreachable")
	s.event("e", "Warning", "BackendsUnreachable")

	t.Log("Each is fixed.")
	version := s.service("web").ResourceVersion
	s.apply(forward(s.a.V4.String()))
	s.Router.Sh(t, "ip route add 203.0.113.0/28 via "+s.Balancer.V4.String())
	s.reach("tcp", web(s.address("routed").V4), "a")
	for _, name := range []string{"empty", "lost", "deaf"} {
		s.endpoints(name, ready(s.a))
	}
	for _, name := range []string{"empty", "lost", "deaf", "routed"} {
		s.served(name, "True", "Served")
		s.reach("tcp", web(s.address(name).V4), "a")
	}
	s.gateway("g", v1alpha1.ConditionServed, "Served")
	s.elasticServed("e", "Served")
	lab.Check(t, lab.Equal("the version of a Service that had no news", s.service("web").ResourceVersion, version))

	t.Log("The only appliance is drained.")
	s.weir.Run(t, "drain", "--force")
	s.served("web", "False", "AppliancesDrained")
	s.weir.Run(t, "undrain")
	s.served("web", "True", "Served")
}
