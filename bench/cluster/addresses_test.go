package cluster_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func (x tenant) poolStatus(name string, check func(v1alpha1.AddressPoolStatus) error) {
	x.t.Helper()
	lab.Eventually(x.t, func() error {
		var p v1alpha1.AddressPool
		lab.Check(x.t, x.get(name, &p))
		return check(p.Status)
	})
}

func (x tenant) counts(name string, assigned, available int64) {
	x.t.Helper()
	x.poolStatus(name, func(s v1alpha1.AddressPoolStatus) error {
		return cmp.Or(lab.Equal("assigned", s.AssignedIPs, assigned), lab.Equal("available", s.AvailableIPs, available))
	})
}

func portErrors(s *corev1.Service) string {
	var list []string
	for _, p := range s.Status.LoadBalancer.Ingress[0].Ports {
		if p.Error != nil {
			list = append(list, fmt.Sprintf("%d/%s %s", p.Port, p.Protocol, *p.Error))
		}
	}
	return strings.Join(list, ", ")
}

func TestAddresses(t *testing.T) {
	c := install(t, lab.Options{}, "")
	c.StartController(t)

	story(t, c, "a Service waits for a pool, and then for a free address", func(t *testing.T, x tenant) {
		x.apply(service("first", "", ""))
		x.shows("first", "", "NoPool", "Create one")
		x.event("first", "Warning", "NoPool", "Create one")

		x.apply(x.ownPool("10.1.0.255-10.1.1.2", "avoidBuggyIPs: true, exclude: [10.1.1.1]"))
		s := x.has("first", "10.1.1.2")
		lab.Check(t, lab.Equal("finalizers", strings.Join(s.Finalizers, " "), "rivora.zyvor.dev/ipam"))
		x.event("first", "Normal", "Assigned", "10.1.1.2")
		x.counts(x.namespace, 1, 0)

		x.apply(service("second", "", ""))
		x.shows("second", "", "PoolExhausted", x.namespace, "Add addresses")
		x.remove(service("first", "", ""))
		x.has("second", "10.1.1.2")
	})

	story(t, c, "a Service that stops being a LoadBalancer keeps nothing of ours", func(t *testing.T, x tenant) {
		x.apply(x.ownPool("10.2.0.1", ""), service("web", "rivora.zyvor.dev/address-pool: "+x.namespace, ""))
		x.has("web", "10.2.0.1")
		x.apply(strings.Replace(service("web", "", ""), "LoadBalancer", "ClusterIP", 1))
		lab.Eventually(t, func() error {
			s := x.service("web")
			return lab.Equal("left",
				fmt.Sprint(s.Finalizers, s.Annotations, s.Status.Conditions, addresses(s)), "[] map[] []")
		})
		x.counts(x.namespace, 0, 1)
	})

	story(t, c, "a pinned address goes to its waiter once it is free", func(_ *testing.T, x tenant) {
		x.apply(x.ownPool("10.3.0.0/24, '2001:db8:3::/64'", ""), service("holder", "", "loadBalancerIP: 10.3.0.7"))
		x.has("holder", "10.3.0.7")
		x.apply(service("waiter", "rivora.zyvor.dev/addresses: ' 2001:DB8:3:0::7 , 10.3.0.7'",
			"ipFamilyPolicy: RequireDualStack"))
		x.shows("waiter", "", "AddressInUse", "10.3.0.7", "holder")
		x.apply(service("holder", "", "loadBalancerIP: 10.3.0.8"))
		x.has("holder", "10.3.0.8")
		x.has("waiter", "10.3.0.7 2001:db8:3::7")
		x.counts(x.namespace, 3, 1<<53-1)

		x.apply(service("holder", "", "loadBalancerIP: 10.99.0.8"))
		x.shows("holder", "10.3.0.8", "AddressNotInPool", "10.99.0.8")
		x.apply(service("holder", "rivora.zyvor.dev/addresses: 10.3.0.010", ""))
		x.shows("holder", "10.3.0.8", "InvalidRequest", "10.3.0.010")
	})

	story(t, c, "IPv6 joins later", func(_ *testing.T, x tenant) {
		x.apply(x.ownPool("10.4.0.1-10.4.0.2", ""), service("prefers", "", "ipFamilyPolicy: PreferDualStack"))
		x.shows("prefers", "10.4.0.1", "Assigned", "IPv6")
		x.apply(service("requires", "",
			"ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv6, IPv4], loadBalancerIP: '2001:db8:4::9'"))
		x.shows("requires", "", "AddressNotInPool")

		x.apply(x.ownPool("10.4.0.1-10.4.0.2, '2001:db8:4::/48'", ""))
		x.has("prefers", "10.4.0.1 2001:db8:4::1")
		x.has("requires", "2001:db8:4::9 10.4.0.2")
		x.apply(service("prefers", "", "ipFamilyPolicy: SingleStack"))
		x.has("prefers", "10.4.0.1")
	})

	story(t, c, "a Service or its Namespace names a pool", func(_ *testing.T, x tenant) {
		x.apply(pool("gold", "10.5.0.1", "autoAssign: false"),
			pool("silver", "10.5.1.1-10.5.1.2", "autoAssign: false"), service("plain", "", ""))
		x.shows("plain", "", "NoPool")
		x.annotate("rivora.zyvor.dev/address-pool: silver")
		x.has("plain", "10.5.1.1")
		x.apply(service("own", "rivora.zyvor.dev/address-pool: golf", ""))
		x.shows("own", "", "PoolNotUsable", "golf")
		x.apply(service("own", "rivora.zyvor.dev/address-pool: ' Gold'", ""))
		x.has("own", "10.5.0.1")
		x.apply(service("own", "rivora.zyvor.dev/address-pool: silver", ""))
		x.has("own", "10.5.1.2")
		x.counts("gold", 0, 1)
	})

	story(t, c, "a namespaceSelector holds against names and pins", func(t *testing.T, x tenant) {
		other := newTenant(t, c, "-other")
		x.apply(x.ownPool("10.6.0.0/24", ""))
		other.apply(service("names", "rivora.zyvor.dev/address-pool: "+x.namespace, ""),
			service("pins", "", "loadBalancerIP: 10.6.0.5"))
		other.shows("names", "", "NamespaceNotAllowed", other.namespace)
		other.shows("pins", "", "NamespaceNotAllowed")
	})

	story(t, c, "no edit of a pool moves an address", func(_ *testing.T, x tenant) {
		x.apply(x.ownPool("10.7.0.1", ""), service("web", "rivora.zyvor.dev/address-pool: "+x.namespace, ""))
		x.has("web", "10.7.0.1")
		x.apply(x.ownPool("10.7.1.1", ""))
		x.shows("web", "10.7.0.1", "OutsidePools")
		replaced := x.service("web") // as "kubectl replace" does
		replaced.Finalizers = nil
		replaced.Annotations = map[string]string{"rivora.zyvor.dev/address-pool": x.namespace}
		lab.Check(x.t, x.API.Update(context.Background(), replaced))
		lab.Eventually(x.t, func() error { return lab.Equal("finalizers", len(x.service("web").Finalizers), 1) })
		x.shows("web", "10.7.0.1", "OutsidePools")
		x.remove(x.ownPool("", ""))
		x.apply(x.ownPool("10.7.0.1", ""), service("late", "", ""))
		x.has("web", "10.7.0.1")
		x.shows("late", "", "PoolExhausted")
	})

	story(t, c, "overlapping and invalid pools are flagged", func(_ *testing.T, x tenant) {
		x.apply(x.ownPool("10.8.0.1", ""), pool("twin", "10.8.0.1/32", "autoAssign: false"),
			pool("backwards", "10.8.1.9-10.8.1.1", ""))
		x.poolStatus("twin", func(s v1alpha1.AddressPoolStatus) error {
			return says(s.Conditions, "Overlapping", "Overlapping", x.namespace)
		})
		x.event("twin", "Warning", "Overlapping")
		x.poolStatus("backwards", func(s v1alpha1.AddressPoolStatus) error {
			return says(s.Conditions, "Ready", "Invalid", "lower one first")
		})
		x.event("backwards", "Warning", "Invalid")

		x.apply(service("first", "", ""))
		x.has("first", "10.8.0.1")
		x.apply(service("second", "rivora.zyvor.dev/address-pool: twin", ""))
		x.shows("second", "", "PoolExhausted")
	})

	story(t, c, "sharers divide the ports", func(t *testing.T, x tenant) {
		const key, dns = "rivora.zyvor.dev/shared-vip: dns", "ports: [{port: 53, protocol: %s}]"
		x.apply(x.ownPool("10.9.0.1-10.9.0.2", ""), service("tcp", key, fmt.Sprintf(dns, "TCP")))
		x.has("tcp", "10.9.0.1")
		x.apply(service("udp", "ako.vmware.com/enable-shared-vip: dns", fmt.Sprintf(dns, "UDP")),
			service("again", key, fmt.Sprintf(dns, "TCP")))
		x.has("udp", "10.9.0.1")
		x.shows("again", "", "PortInUse", "53/TCP", "Service tcp")
		x.event("again", "Warning", "PortInUse")
		lab.Check(t, lab.Equal("the older one's errors", portErrors(x.has("tcp", "10.9.0.1")), ""))

		x.remove(service("tcp", "", ""))
		x.has("again", "10.9.0.1")
		x.apply(service("again", "", fmt.Sprintf(dns, "TCP")))
		x.has("again", "10.9.0.2")
		x.has("udp", "10.9.0.1")
	})

	story(t, c, "a member of a foreign class takes its group down", func(t *testing.T, x tenant) {
		const key = "ako.vmware.com/enable-shared-vip: key"
		x.apply(x.ownPool("10.10.0.1", ""), service("a", key, ""),
			service("b", key, "loadBalancerClass: rivora.zyvor.dev/weir, ports: [{port: 81}]"))
		x.has("a", "10.10.0.1")
		x.has("b", "10.10.0.1")

		foreign := service("foreign", key, "loadBalancerClass: example.org/other, ports: [{port: 82}]")
		x.apply(foreign)
		x.shows("b", "10.10.0.1", "ForeignMember", "Service foreign")
		lab.Check(t, lab.Equal("errors", portErrors(x.shows("a", "10.10.0.1", "ForeignMember")),
			"80/TCP rivora.zyvor.dev/ForeignMember"))
		x.apply(service("outsider", "", ""))
		x.shows("outsider", "", "PoolExhausted")
		x.untouched("foreign")

		x.remove(foreign)
		lab.Check(t, lab.Equal("errors", portErrors(x.has("a", "10.10.0.1")), ""))
		x.has("b", "10.10.0.1")
	})

	story(t, c, "of duplicates that wait together, the older wins", func(_ *testing.T, x tenant) {
		const groups = 8
		for _, age := range []string{"older", "a-younger"} {
			nextSecond()
			for i := range groups {
				x.apply(service(fmt.Sprint(age, i), fmt.Sprint("rivora.zyvor.dev/shared-vip: key", i),
					fmt.Sprint("loadBalancerIP: 10.13.0.", i)))
				x.shows(fmt.Sprint(age, i), "", "AddressNotInPool")
			}
		}
		x.apply(x.ownPool("10.13.0.0/24", ""))
		for i := range groups {
			x.has(fmt.Sprint("older", i), fmt.Sprint("10.13.0.", i))
			x.shows(fmt.Sprint("a-younger", i), "", "PortInUse")
		}
	})

	story(t, c, "another load balancer's address stays until a pool takes it over", func(t *testing.T, x tenant) {
		x.apply(service("old", "", ""))
		s := x.shows("old", "", "NoPool")
		lab.Check(t, x.API.Status().Patch(context.Background(), s, client.RawPatch("application/merge-patch+json",
			[]byte(`{"status": {"loadBalancer": {"ingress": [{"ip": "10.14.0.77"}]}}}`))))
		x.apply(pool("broken", "10.14.0.9-10.14.0.1", ""))
		x.shows("old", "10.14.0.77", "NoPool", "pool broken, which is invalid")
		x.apply(x.ownPool("10.14.0.0/24", ""))
		x.has("old", "10.14.0.77")
	})

	story(t, c, "SCTP is reported in the port's status", func(t *testing.T, x tenant) {
		x.apply(x.ownPool("10.11.0.1", ""),
			service("mixed", "", "ports: [{name: a, port: 80}, {name: b, port: 81, protocol: SCTP}]"))
		lab.Check(t, lab.Equal("errors", portErrors(x.shows("mixed", "10.11.0.1", "UnsupportedProtocol", "81/SCTP")),
			"81/SCTP rivora.zyvor.dev/UnsupportedProtocol"))
	})

	story(t, c, "a deleted Service goes even if another finalizer held it", func(t *testing.T, x tenant) {
		held := strings.Replace(service("held", "", ""), "annotations:",
			"finalizers: [example.org/slow], annotations:", 1)
		x.apply(x.ownPool("10.12.0.1", ""), held)
		lab.Check(t, x.API.Delete(context.Background(), x.has("held", "10.12.0.1")))
		x.apply(service("next", "", ""))
		x.has("next", "10.12.0.1")
		s := x.service("held")
		lab.Check(t, lab.Equal("what it has left", fmt.Sprint(s.Finalizers, addresses(s)), "[example.org/slow]"))
		lab.Check(t, x.API.Patch(context.Background(), s,
			client.RawPatch("application/merge-patch+json", []byte(`{"metadata": {"finalizers": null}}`))))
	})

	story(t, c, "policies say which of them applies", policyStatus)
	story(t, c, "the API server refuses what cannot be right", schemaRules)
	story(t, c, "every field is accepted, and explained", everyField)
	story(t, c, "the manual's manifests work", manual)
}

// untouched fails if anybody but the story has written to a Service.
func (x tenant) untouched(name string) {
	x.t.Helper()
	var managers []string
	for _, entry := range x.service(name).ManagedFields {
		managers = append(managers, entry.Manager)
	}
	lab.Check(x.t, lab.Equal("writers of "+name, strings.Join(slices.Compact(managers), " "), "story"))
}
