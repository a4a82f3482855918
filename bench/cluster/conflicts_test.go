package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// giveAll writes addresses as MetalLB does: without ports, and over whatever was there.
func (x tenant) giveAll(name string, ingress ...corev1.LoadBalancerIngress) {
	x.t.Helper()
	lab.Eventually(x.t, func() error {
		s := x.service(name)
		s.Status.LoadBalancer.Ingress = ingress
		return x.API.Status().Update(context.Background(), s)
	})
}

func ip(addr string) corev1.LoadBalancerIngress { return corev1.LoadBalancerIngress{IP: addr} }

func TestAnotherLoadBalancersAddressesStay(t *testing.T) {
	c := install(t, lab.Options{}, "")
	installGatewayAPI(t, c)
	x := newTenant(t, c, "")
	x.apply(pool("own", "10.1.0.1-10.1.0.99, '2001:db8:5::/64'", ""), gatewayClass("weir", v1alpha1.GatewayController))

	const both = "ipFamilyPolicy: RequireDualStack"
	x.apply(service("plain", "", ""), service("pinned", "", "loadBalancerIP: 10.2.0.2"), service("named", "", ""))
	x.apply(service("dual", "", both), service("half", "", both),
		service("sharer", "", ""), service("other-sharer", "", ""))
	x.giveAll("plain", ip("10.2.0.1"))
	x.giveAll("pinned", ip("10.2.0.2"))
	x.giveAll("named", corev1.LoadBalancerIngress{Hostname: "lb.example.org"})
	x.giveAll("dual", ip("10.1.0.50"), ip("2001:db8:6::1"))
	x.giveAll("half", ip("10.2.0.3"))
	x.giveAll("sharer", ip("10.1.0.60"))
	x.giveAll("other-sharer", ip("10.1.0.60"))
	x.apply(gateway("edge", "", "name: tcp, protocol: TCP, port: 80"))
	var g gw.Gateway
	lab.Check(t, x.get("edge", &g))
	g.Status.Addresses = []gw.GatewayStatusAddress{{Value: "10.2.0.9"}}
	lab.Check(t, x.API.Status().Update(context.Background(), &g))
	controller := c.StartController(t)

	t.Log("Weir takes over all of a Service's addresses, or leaves them all.")
	for name, want := range map[string]string{
		"plain": "10.2.0.1", "pinned": "10.2.0.2", "named": "", "dual": "10.1.0.50 2001:db8:6::1", "half": "10.2.0.3",
		"sharer": "10.1.0.60", "other-sharer": "10.1.0.60",
	} {
		s := x.shows(name, want, "ForeignAddress", "another load balancer")
		lab.Check(t, lab.Equal("finalizers of "+name, len(s.Finalizers), 0))
	}
	x.shows("plain", "10.2.0.1", "ForeignAddress", "add the address to a pool")
	x.shows("named", "", "ForeignAddress", "replaces the name")
	x.shows("sharer", "10.1.0.60", "ForeignAddress", "rivora.zyvor.dev/shared-vip")
	lab.Check(t, lab.Equal("name", x.service("named").Status.LoadBalancer.Ingress[0].Hostname, "lb.example.org"))
	_, addrs := x.gateway("edge", "Programmed", "AddressNotAssigned", "another load balancer")
	lab.Check(t, lab.Equal("the Gateway's addresses", fmt.Sprint(addrs), "[10.2.0.9]"))

	t.Log("It gives way when the other replaces an address, even while no controller runs.")
	x.apply(service("raced", "", ""), service("raced-later", "", ""))
	x.address("raced")
	x.address("raced-later")
	x.giveAll("raced", ip("10.2.0.4"))
	x.shows("raced", "10.2.0.4", "ForeignAddress")
	controller.Stop(t)
	x.giveAll("raced-later", ip("10.2.0.5"))
	c.StartController(t)
	x.shows("raced-later", "10.2.0.5", "ForeignAddress")
	x.counts("own", 2, 1<<53-1)

	t.Log("The owner asks, or a pool gains the address.")
	x.apply(pool("small", "10.3.0.1", "autoAssign: false"), service("plain", "rivora.zyvor.dev/address-pool: small", ""))
	x.has("plain", "10.3.0.1")
	x.apply(service("pinned", "", "loadBalancerIP: 10.1.0.70"))
	x.has("pinned", "10.1.0.70")
	x.apply(pool("old", "'2001:db8:6::1'", "autoAssign: false"))
	x.has("dual", "10.1.0.50 2001:db8:6::1")
}

// occupy gives a machine on the LAN more addresses.
func occupy(t *testing.T, m lab.Machine, numbers ...int) {
	t.Helper()
	for _, n := range numbers {
		lab.Port{Host: m.Host, Link: "eth0"}.Assign(t, lab.OnLAN(n))
	}
}

func between(first, last int) string {
	return fmt.Sprintf("%s-%s, '%s-%s'", lab.OnLAN(first).V4, lab.OnLAN(last).V4, lab.OnLAN(first).V6, lab.OnLAN(last).V6)
}

func spaced(a lab.Addrs) string { return fmt.Sprint(a.V4, " ", a.V6) }

func (x tenant) sources(pool string, want lab.Addrs) {
	x.t.Helper()
	x.poolStatus(pool, func(s v1alpha1.AddressPoolStatus) error {
		if s.VRRP == nil {
			return errors.New("the pool has no status")
		}
		return lab.Equal("source NAT", fmt.Sprint(s.VRRP.SNATAddresses), "["+spaced(want)+"]")
	})
}

// announced reports whether a frame is an ARP packet or a neighbour advertisement that claims one of the addresses.
func announced(frame []byte, addrs lab.Addrs) bool {
	const arpSender, icmpType, ndpTarget = 28, 54, 62
	if frame[12] == 0x08 && frame[13] == 0x06 {
		return bytes.HasPrefix(frame[arpSender:], addrs.V4.AsSlice())
	}
	return len(frame) > ndpTarget && frame[icmpType] == 136 && bytes.HasPrefix(frame[ndpTarget:], addrs.V6.AsSlice())
}

func TestNoMachinesAddressIsGiven(t *testing.T) {
	s := newSite(t, lab.Options{}, "")
	installGatewayAPI(t, s.Cluster)
	printer := s.Join(t, "printer", lab.OnLAN(100), 1)
	printerMAC := printer.Interface(t, "eth0").HardwareAddr.String()
	occupy(t, printer, 199)
	s.StartController(t)
	// unclaimed checks that, from its call, the balancer claims no address of the printer's before it claims a VIP.
	unclaimed := func(t *testing.T) func(vip lab.Addrs, taken ...int) {
		capture := lab.Port{Host: s.LAN.Host, Link: "balancer"}.Capture(t)
		mac := s.Balancer.Interface(t, "eth0").HardwareAddr
		return func(vip lab.Addrs, taken ...int) {
			capture.Next(t, func(frame []byte) bool {
				own := bytes.Equal(frame[6:12], mac)
				i := slices.IndexFunc(taken, func(n int) bool { return announced(frame, lab.OnLAN(n)) })
				if own && i >= 0 {
					t.Fatalf("the balancer has claimed %s", lab.OnLAN(taken[i]).List())
				}
				return own && announced(frame, vip)
			})
		}
	}

	t.Log("What was given before any appliance ran is probed before it is served. So is source NAT.")
	s.apply(service("early", "rivora.zyvor.dev/shared-vip: key", dualStack))
	s.has("early", spaced(lab.OnLAN(100)))
	s.apply(service("sharer", "rivora.zyvor.dev/shared-vip: key", "ports: [{port: 81}]"))
	s.has("sharer", "192.0.2.100")
	s.endpoints("early", ready(s.a))
	check := unclaimed(t)
	s.weir = s.NewWeir(t, s.File(t, "")).Launch(t)
	s.has("early", spaced(lab.OnLAN(101)))
	s.has("sharer", "192.0.2.101")
	s.event("early", "Warning", "AddressInUse", "192.0.2.100", "2001:db8:1::100", printerMAC)
	s.sources("lan", lab.OnLAN(198))
	s.event("lan", "Warning", "AddressInUse", "192.0.2.199", "2001:db8:1::199", printerMAC)
	lab.Check(t, lab.Contains(s.Kubectl(t, "get", "appliance", "lb-1", "-o",
		"jsonpath={.status.addressProbes.conflicts}"), "192.0.2.199", printerMAC))
	check(lab.OnLAN(101), 100, 199)
	s.backends("early", "a healthy")
	s.reachAll(lab.OnLAN(101), "a")

	s.story("one that is in use is passed over, until it is free", func(t *testing.T, s site) {
		occupy(t, printer, 201)
		s.apply(s.ownPool(between(201, 203), ""))
		s.sources(s.namespace, lab.OnLAN(203))
		check := unclaimed(t)
		s.apply(service("first", "rivora.zyvor.dev/address-pool: "+s.namespace, dualStack))
		lab.Check(t, lab.Equal("the first that it shows", s.address("first"), lab.OnLAN(202)))
		check(lab.OnLAN(202), 201)

		s.apply(service("second", "rivora.zyvor.dev/address-pool: "+s.namespace, dualStack))
		s.shows("second", "", "PoolExhausted", "192.0.2.201", printerMAC)
		s.counts(s.namespace, 2, 0)
		printer.Sh(t, "ip addr del 192.0.2.201/24 dev eth0", "ip addr del 2001:db8:1::201/64 dev eth0")
		s.has("second", spaced(lab.OnLAN(201)))
	})

	s.story("a pin on one that is known to be in use waits until it is free", func(t *testing.T, s site) {
		occupy(t, printer, 221)
		s.apply(s.ownPool(between(221, 224), ""), service("first", "rivora.zyvor.dev/address-pool: "+s.namespace, ""))
		s.has("first", "192.0.2.222")
		s.apply(service("pinned", "", "loadBalancerIP: 192.0.2.221"))
		s.shows("pinned", "", "AddressInUse", "192.0.2.221", printerMAC)
		s.event("pinned", "Warning", "AddressInUse", printerMAC)
		printer.Sh(t, "ip addr del 192.0.2.221/24 dev eth0")
		s.has("pinned", "192.0.2.221")
	})

	s.story("one that is pinned or adopted is served while its last holder answers", func(t *testing.T, s site) {
		occupy(t, printer, 211, 212)
		s.apply(service("adopted", "rivora.zyvor.dev/address-pool: none-yet", ""))
		s.giveAll("adopted", ip("192.0.2.212"))
		s.apply(s.ownPool(between(211, 219), ""), service("adopted", "", ""),
			service("pinned", "", "loadBalancerIP: 192.0.2.211"))
		for name, want := range map[string]string{"pinned": "192.0.2.211", "adopted": "192.0.2.212"} {
			s.has(name, want)
			s.endpoints(name, ready(s.a))
			s.backends(name, "a healthy")
		}
	})

	s.story("those of Nodes, appliances, routers and the subnet are refused", func(t *testing.T, s site) {
		off := &corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{ // and so it answers no probe
			{Type: corev1.NodeInternalIP, Address: "192.0.2.3"}, {Type: corev1.NodeExternalIP, Address: "192.0.2.254"},
		}}}
		off.Name = "off"
		lab.Check(t, s.API.Create(context.Background(), off))
		s.apply(pool("edges", "192.0.2.0-192.0.2.6, 192.0.2.253-192.0.2.255", "autoAssign: false"))
		for addr, cause := range map[string]string{
			"192.0.2.0":   "subnet address",
			"192.0.2.1":   "router",
			"192.0.2.2":   "appliance lb-1",
			"192.0.2.3":   "Node off",
			"192.0.2.255": "broadcast",
		} {
			s.apply(service("pins", "", "loadBalancerIP: "+addr))
			s.shows("pins", "", "AddressInUse", addr+" is", cause)
		}
		s.poolStatus("edges", func(s v1alpha1.AddressPoolStatus) error {
			return lab.Contains(fmt.Sprint(s.VRRP), "[192.0.2.253]")
		})

		s.apply(service("web", "rivora.zyvor.dev/address-pool: edges", ""))
		s.has("web", "192.0.2.4")
		s.apply(eip("chosen", "pool: edges"), eip("pinned", "address: 192.0.2.3"))
		lab.Check(t, lab.Equal("the one after the API server's", s.elastic("chosen", "Reserved").String(), "192.0.2.6"))
		s.elastic("pinned", "AddressInUse", "Node off")
		s.apply(gatewayClass("weir", v1alpha1.GatewayController))
		s.apply(gateway("edge", "addresses: [{value: 192.0.2.254}]", "name: tcp, protocol: TCP, port: 80"))
		s.gateway("edge", "Programmed", "AddressNotUsable", "Node off")

		t.Log("A Node that comes later moves nobody.")
		off.Status.Addresses[1].Address = "192.0.2.4"
		lab.Check(t, s.API.Status().Update(context.Background(), off))
		s.shows("web", "192.0.2.4", "AddressInUse", "Node off")
		s.gateway("edge", "Programmed", "Programmed")
	})
}

func TestSecondSubnetIsAnswered(t *testing.T) {
	s := newSite(t, lab.Options{}, "")
	second := func(n int) lab.Addrs {
		return lab.ParseAddrs(fmt.Sprint("203.0.113.", n), fmt.Sprint("2001:db8:7::", n))
	}
	lab.Port{Host: s.Router.Host, Link: "eth0"}.Assign(t, second(1))
	neighbour := s.LAN.NewMachine(t, "neighbour", second(10), 1)
	controller := s.StartController(t)
	machines := []lab.Machine{s.Balancer, s.Join(t, "balancer2", lab.OnLAN(3), 1)}
	var weirs []*lab.Weir
	for i, m := range machines {
		file := strings.Replace(s.File(t, "", "bgp: {asn: 65001}"), "lb-1", fmt.Sprint("lb-", i+1), 1)
		weirs = append(weirs, m.NewWeir(t, binary, file).Launch(t))
	}
	s.weir = weirs[0]
	master := func() (found int) {
		lab.Eventually(t, func() error {
			masters := 0
			for i, w := range weirs {
				isMaster := func(g ctrl.GroupStatus) bool { return g.Role == ctrl.Master }
				if !w.Exited() && slices.ContainsFunc(w.Status(t).Groups, isMaster) {
					masters++
					found = i
				}
			}
			return lab.Equal("masters", masters, 1)
		})
		return found
	}
	// answered waits until the router and a neighbour in that subnet reach a VIP, and only through one appliance.
	answered := func(vip lab.Addrs, by int) {
		t.Helper()
		backup := lab.Port{Host: s.LAN.Host, Link: machines[1-by].Name}.Capture(t)
		for _, addr := range vip.Both() {
			for _, client := range []lab.Machine{s.Client, neighbour} {
				lab.Eventually(t, func() error { return client.Ping(t, addr) })
				client.Dial(t, "tcp", web(addr)).Echo(t, 100)
			}
			lab.Check(t, lab.Contains(neighbour.Sh(t, "ip neigh show "+addr.String()),
				machines[by].Interface(t, "eth0").HardwareAddr.String()))
		}
		const marker = "192.0.2.77"
		// Or else the kernel may still wait for its last request.
		neighbour.Sh(t, "ip neigh flush to "+marker)
		// Nobody answers this request, which marks the end of the capture.
		_, _ = neighbour.Try(t, "sh", "-c", "ip route replace "+marker+" dev eth0; ping -c1 -W0.01 "+marker)
		mac := machines[1-by].Interface(t, "eth0").HardwareAddr
		backup.Next(t, func(frame []byte) bool {
			if bytes.Equal(frame[6:12], mac) && announced(frame, vip) {
				t.Fatalf("the backup answers too")
			}
			return bytes.Contains(frame, netip.MustParseAddr(marker).AsSlice())
		})
	}
	serve := func(name string) lab.Addrs {
		t.Helper()
		vip := s.serve(name, "rivora.zyvor.dev/address-pool: "+name, dualStack, s.a)
		other := s
		other.weir = weirs[1]
		other.backends(name, "a healthy")
		return vip
	}
	s.remove(pool("lan", "", ""))

	t.Log("While there is no BGP peer, any pool is answered for.")
	s.apply(pool("plain", "203.0.113.10-203.0.113.11, '2001:db8:7::10-2001:db8:7::11'", ""))
	s.poolStatus("plain", func(s v1alpha1.AddressPoolStatus) error {
		return says(s.Conditions, "Failover", "SecondSubnet")
	})
	vip := serve("plain")
	lab.Check(t, lab.Equal("the first that is free", vip, second(11)))
	answered(vip, master())

	t.Log("Beside BGP, MetalLB's layer-2 pools are.")
	s.apply(resource("BGPPeer", "router", "address: 192.0.2.1, asn: 65000"))
	s.poolStatus("plain", func(s v1alpha1.AddressPoolStatus) error { return says(s.Conditions, "Failover", "Routed") })
	export := lab.WriteFile(t, lab.TempDir(t)+"/before.yaml", `
{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: only},
  spec: {addresses: [203.0.113.20/32, "2001:db8:7::20/128"]}}
---
{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: also},
  spec: {addresses: [203.0.113.30/32, "2001:db8:7::30/128"]}}
---
{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: all}}
---
{apiVersion: metallb.io/v1beta1, kind: BGPAdvertisement, metadata: {name: one}, spec: {ipAddressPools: [also]}}
`)
	s.Kubectl(t, "apply", "-f", lab.WriteFile(t, export+".out", s.Control.Run(t, binary, "import", "--strict", export)))
	only, also := serve("only"), serve("also")
	s.served("only", "True", "Served")
	first := master()
	answered(only, first)
	answered(also, first)

	t.Log("The plain pool is left to a peer that never comes up, and its Service says so.")
	s.served("plain", "False", "NotAnnounced")

	weirs[first].Kill()
	answered(only, master())

	t.Log("Without the built-in group, whoever runs answers.")
	controller.Stop(t)
	s.StartController(t, "--vrrp-id=0")
	lab.Eventually(t, func() error { return lab.Equal("groups", len(weirs[1-first].Status(t).Groups), 0) })
	neighbour.Sh(t, "ip neigh flush dev eth0")
	answered(only, 1-first)
}
