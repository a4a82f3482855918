package failover

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

// at waits until the router sends to a machine in both families, without having been made to ask.
func (p *pair) at(addrs lab.Addrs, m lab.Machine) {
	p.t.Helper()
	for _, addr := range addrs.Both() {
		lab.Eventually(p.t, func() error {
			return lab.Equal("the router's entry for "+addr.String(), p.Router.NeighbourMAC(p.t, addr), mac(p.t, m.Host))
		})
	}
}

func (p *pair) dial(addrs lab.Addrs) {
	p.t.Helper()
	for _, addr := range addrs.Both() {
		p.Client.Dial(p.t, "tcp", echo(addr)).Echo(p.t, 100)
	}
}

// documented checks that the metrics have these parts, and that the manual has all their names.
func documented(t *testing.T, m lab.Machine, parts ...string) {
	t.Helper()
	response, err := m.HTTP(lab.Patience).Get("http://127.0.0.1:9871/metrics")
	lab.Check(t, err)
	defer response.Body.Close()
	metrics, _ := io.ReadAll(response.Body)
	lab.Check(t, lab.Contains(string(metrics), parts...))
	lab.Check(t, lab.Contains(read(t, "../../docs/operations.md"), regexp.MustCompile(`(?m)^weir_\w+`).FindAllString(string(metrics), -1)...))
}

func TestOnlyAReadyMasterAnswers(t *testing.T) {
	p := newPair(t, 1)
	vips := "vips:\n" + entries(p.VIP, "", p.Backends...)
	a := p.start(p.a, group(150, "snatAddresses: "+quoted(groupSNAT), p.VIP), p.sync(), vips)
	awaitRole(t, a, ctrl.Master)
	b := p.start(p.b, group(100, "snatAddresses: "+quoted(groupSNAT), p.VIP), p.sync(), vips)
	awaitStatus(t, b, "backup", "192.0.2.2")
	for range 10 {
		p.Router.Sh(t, "ip neigh flush dev eth0")
		p.dial(p.VIP)
	}
	lab.Check(t, lab.Equal("packets at the backup", b.Status(t).Workers[0].Received, 0))
	lab.Check(t, lab.Equal("the VIP is in the kernel", eth0(p.a).Has(t, p.VIP.V4), false))
	lab.Check(t, lab.Equal("source", p.Client.Dial(t, "tcp", echo(p.VIP.V6)).Seen.Addr(), groupSNAT.V6))
	documented(t, p.a, `weir_vrrp_master{group="7",interface="eth0",origin="file"} 1`, `weir_flow_sync_subscribers 1`)

	t.Log("What is routed to the backup comes from its own address, whose replies it gets.")
	p.Router.Sh(t, "ip route add 192.0.2.100 via 192.0.2.3")
	lab.Check(t, lab.Equal("source", p.Client.Dial(t, "tcp", echo(p.VIP.V4)).Seen.Addr(), p.b.V4))
	p.Router.Sh(t, "ip route del 192.0.2.100")

	a.WhileStalled(t, func() {
		lab.Check(t, lab.Contains(awaitRole(t, a, ctrl.Idle).Reason, "not ready"))
		p.at(p.VIP, p.b)
		p.dial(p.VIP)
	})
	p.at(p.VIP, p.a)

	lab.Check(t, lab.Contains(a.Run(t, "drain"), "given up its VRRP roles"))
	p.at(p.VIP, p.b)
	t.Log("Without preempt, it stays there.")
	lab.Check(t, a.Reload(t, file(group(150, "preempt: false", p.VIP), p.sync(), vips)))
	a.Run(t, "undrain")
	time.Sleep(1500 * time.Millisecond) // twice what a takeover would need
	lab.Check(t, lab.Equal("role", a.Status(t).Groups[0].Role, ctrl.Backup))
}

func TestAStopHandsOverAtOnce(t *testing.T) {
	p := newPair(t, 0)
	a := p.start(p.a, group(250, "", gateway))
	awaitRole(t, a, ctrl.Master)
	b := p.start(p.b, group(249, "", gateway))
	// The backup learns to wait two minutes, so only a resignation can bring it to take over.
	lab.Check(t, a.Reload(t, strings.Replace(file(group(250, "", gateway)), "200ms", "40s", 1)))
	awaitStatus(t, b, "backup", "192.0.2.2")
	a.Stop(t)
	awaitRole(t, b, ctrl.Master)
	lab.Check(t, lab.Equal("the address is left behind", eth0(p.a).Has(t, gateway.V4), false))
}

func TestAfterAPartitionTheWinnerAnnouncesAgain(t *testing.T) {
	p := newPair(t, 1)
	vips := "vips:\n" + entries(p.VIP, "", p.Backends...)
	a, b := p.start(p.a, group(150, "", p.VIP, gateway), vips), p.start(p.b, group(100, "", p.VIP, gateway), vips)
	awaitRole(t, a, ctrl.Master)
	p.dial(p.VIP)
	for _, addr := range gateway.Both() {
		lab.Eventually(t, func() error { return p.Client.Ping(t, addr) })
	}
	// The router is never to ask again by itself.
	p.Router.Sysctl(t, "ipv4/neigh/eth0/delay_first_probe_time=600", "ipv6/neigh/eth0/delay_first_probe_time=600")
	p.LAN.Sh(t, "ip link set dev balancer nomaster")
	p.at(p.VIP, p.b)
	p.at(gateway, p.b)
	time.Sleep(4 * time.Second) // until the first master has repeated all that it had to say
	p.LAN.Sh(t, "ip link set dev balancer master bridge0")
	awaitRole(t, b, ctrl.Backup)
	p.at(p.VIP, p.a)
	p.at(gateway, p.a)
}

func TestAddressesAreBoundOnTheirInterfacesAndMoveInTandem(t *testing.T) {
	p := newPair(t, 0)
	rear := lab.NewSwitch(t, "rear")
	inside := rear.NewMachine(t, "inside", lab.Rear(9), 1)
	for i, m := range []lab.Machine{p.a, p.b} {
		rear.Plug(t, lab.Port{Host: m.Host, Link: "eth1"}, 1)
		lab.Port{Host: m.Host, Link: "eth1"}.Assign(t, lab.Rear(2+i))
		lab.Serve(t, m)
	}
	groups := func(priority int) string {
		return fmt.Sprintf(`vrrpInstances:
- id: 1
  priority: %d
  advertInterval: 200ms
  interface: {detectionStrategy: DefaultRoute}
  virtualIPAddresses:
  - {address: 192.0.2.99/32}
  - {address: 203.0.113.99/24, interface: {detectionStrategy: NetworkAddress, networkAddress: 203.0.113.0/24}}
  - {address: "2001:db8:3::99/64", interface: {detectionStrategy: Name, name: eth1}}
- {id: 2, priority: %[1]d, advertInterval: 200ms, interface: eth1, virtualIPAddresses: ["fe80::1/64", 10.9.9.9]}`,
			priority)
	}
	servedBy := func(m lab.Machine) {
		t.Helper()
		lab.Eventually(t, func() (err error) {
			for from, to := range map[lab.Machine]lab.Addrs{p.Client: {V4: gateway.V4}, inside: lab.Rear(99)} {
				for _, addr := range to.Both() {
					if !addr.IsValid() {
						continue
					}
					conn, failure := from.TryDial("tcp", echo(addr), time.Second)
					if failure == nil {
						failure = errors.Join(
							lab.Equal("who answers for "+addr.String(), conn.Backend, m.Name),
							conn.Close())
					}
					err = errors.Join(err, failure)
				}
			}
			return errors.Join(
				err,
				lab.Contains(m.Sh(t, "ip address show dev eth1"), "fe80::1/64", "10.9.9.9/32", "203.0.113.99/32"))
		})
	}
	a, b := p.start(p.a, groups(150)), p.start(p.b, groups(100))
	servedBy(p.a)

	t.Log("One of its links fails, and all its addresses move.")
	rear.Sh(t, "ip link set dev balancer down")
	lab.Check(t, lab.Contains(awaitRole(t, a, ctrl.Idle).Reason, "eth1 has no link"))
	servedBy(p.b)
	rear.Sh(t, "ip link set dev balancer up")
	servedBy(p.a)

	t.Log("They are renewed for as long as the process lives, and no longer.")
	changes := p.a.Start(t, "ip", "monitor", "address")
	lab.Eventually(t, func() error {
		return lab.Equal("renewals", strings.Count(changes.Output(), "10.9.9.9") > 3, true)
	})
	lab.Check(t, lab.Equal("one has expired", strings.Contains(changes.Output(), "Deleted"), false))
	a.Kill()
	lab.Eventually(t, func() error {
		return lab.Equal("left", strings.Contains(p.a.Sh(t, "ip -brief address"), "99/"), false)
	})
	servedBy(p.b)

	t.Log("The operator's own address is never made to expire.")
	p.b.Sh(t, "ip address add 192.0.2.77/32 dev eth0")
	lab.Check(t, b.Reload(t, file("vrrpInstances: [{id: 3, advertInterval: 50ms, virtualIPAddresses: [192.0.2.77]}, "+
		"{id: 4, interface: eth7, virtualIPAddresses: [10.0.0.1]}]")))
	awaitStatus(t, b, "192.0.2.77 is on eth0 already", "master", `no interface "eth7"`)
	b.Stop(t)
	lab.Check(t, lab.Contains(p.b.Sh(t, "ip -o address show to 192.0.2.77"), "forever"))
	lab.Check(t, lab.Equal("left", strings.Contains(p.b.Sh(t, "ip -brief address"), "99/"), false))
}

func TestInvalidAdvertsAreIgnoredAndReported(t *testing.T) {
	p := newPair(t, 0)
	groups := func(priority int, each ...string) (text string) {
		for i, keys := range each {
			if !strings.Contains(keys, "virtualIP") {
				keys += fmt.Sprintf(", virtualIPAddresses: [10.0.0.%d]", i+1)
			}
			text += fmt.Sprintf("- {id: %d, priority: %d, %s}\n", i+1, priority, keys)
		}
		return "vrrpInstances:\n" + text
	}
	const quick = "advertInterval: 100ms"
	p.b.Filter(t, "output",
		"ip protocol 112 @th,8,8 5 ip ttl set 254",
		"meta l4proto 112 @th,8,8 6 ip6 hoplimit set 254")
	b := p.start(p.b, groups(200, quick+", virtualIPAddresses: [10.9.9.9]", quick, "version: 2, password: hunter22",
		quick, quick, quick+", virtualIPAddresses: ['fd00::1']", quick+", pseudoHeader: false"))
	a := p.start(p.a, groups(100, quick, quick+", allowedPeers: [192.0.2.4]",
		"version: 2, password: other", "version: 2", quick, quick+", virtualIPAddresses: ['fd00::1']", quick))

	lab.Eventually(t, func() (err error) {
		groups := a.Status(t).Groups
		for i, words := range []string{
			"from 192.0.2.3 with this group's id is ignored, since it is for 10.9.9.9: ANOTHER CLUSTER",
			"no listed peer",
			"differs in its password",
			"has version 3 and not 2",
			"TTL of 254",
			"TTL of 254",
		} {
			err = errors.Join(
				err,
				lab.Contains(fmt.Sprint(groups[i].Warnings), words),
				lab.Equal(fmt.Sprint("role in ", i+1), groups[i].Role, ctrl.Master))
		}
		return errors.Join(
			err,
			lab.Equal("role beside RFC 9568's checksum", groups[6].Role, ctrl.Backup),
			lab.Contains(fmt.Sprint(groups[6].Warnings), "set pseudoHeader: false"))
	})
	awaitStatus(t, a, "Warning", "ANOTHER CLUSTER")
	lab.Check(t, lab.Equal("times that it was logged", strings.Count(a.Output(), "ANOTHER CLUSTER"), 1))
	lab.Check(t, lab.Equal("the password is shown",
		strings.Contains(a.Output()+b.Output()+b.Run(t, "status", "-o", "json"), "hunter22"), false))
}

func TestARoleGoesOnlyWhereItsVIPsCanBeServed(t *testing.T) {
	p := newPair(t, 1)
	lab.Connect(t, lab.Port{Host: p.a.Host, Link: "eth1"}, lab.Port{Host: p.b.Host, Link: "eth1"}, 1)
	config := func(m lab.Machine, n, priority int) string {
		lab.Port{Host: m.Host, Link: "eth1"}.Assign(t, lab.Rear(n))
		return strings.Replace(file(group(priority, "interface: eth1", p.VIP),
			"healthCheck: {interval: 100ms}\nvips:", entries(p.VIP, "", p.Backends...)), "eth0", "[eth0, eth1]", 1)
	}
	b := p.b.NewWeir(t, binary, config(p.b, 3, 100)).Start(t)
	awaitRole(t, b, ctrl.Master)

	unblock := p.Backends[0].Filter(t, "input", "ether saddr "+mac(t, p.a.Host)+" tcp dport 7000 reject")
	a := p.a.NewWeir(t, binary, config(p.a, 2, 150)).Start(t)
	lab.Eventually(t, func() error { return lab.Contains(a.Run(t, "backends"), "unhealthy") })
	time.Sleep(1500 * time.Millisecond) // twice what a takeover would need
	awaitStatus(t, a, "backup", "a way to its backends")
	unblock()
	awaitRole(t, a, ctrl.Master)

	t.Log("The adverts' link is up, and that of the VIPs is not.")
	p.LAN.Sh(t, "ip link set dev balancer down")
	awaitRole(t, b, ctrl.Master)
	p.dial(p.VIP)
}

func TestAnIPv6GroupSparesTheMachinesRoutesAndOutlastsAnEdit(t *testing.T) {
	p := newPair(t, 0)
	p.a.Sh(t, "ip address add fd00:1::2/64 dev eth0 valid_lft 9000 preferred_lft 9000")
	config := func(more string) string {
		return file("vrrpInstances: [{id: 1, advertInterval: 50ms, " +
			"virtualIPAddresses: ['fd00:1::99/64', 'fd00:2::99/64'" + more + "]}]")
	}
	w := p.a.NewWeir(t, binary, config("")).Start(t)
	routes := func() string { return p.a.Sh(t, "ip -6 route") }
	lab.Eventually(t, func() error { return lab.Contains(routes(), "fd00:2::/64 dev eth0") })

	lab.Check(t, w.Reload(t, config(", 192.0.2.99")))
	lab.Eventually(t, func() error { return p.Client.Ping(t, gateway.V4) })
	lab.Check(t, lab.Equal("times that it has become master", strings.Count(w.Output(), "became master"), 1))

	t.Log("While its address is being checked for duplicates, it could not be heard.")
	lab.Check(t, w.Reload(t, config("")))
	p.a.Sysctl(t, "ipv6/conf/eth0/accept_dad=1", "ipv6/conf/eth0/dad_transmits=100")
	p.a.Sh(t, "ip -6 address flush dev eth0 scope link", "ip address add fe80::2/64 dev eth0")
	lab.Check(t, lab.Contains(awaitRole(t, w, ctrl.Idle).Reason, "no address of its own"))
	w.Stop(t)
	lab.Check(t, errors.Join(
		lab.Contains(routes(), "fd00:1::/64 dev eth0 proto kernel metric 256 expires 89"),
		lab.Equal("a route is left", strings.Contains(routes(), "fd00:2::"), false)))
}
