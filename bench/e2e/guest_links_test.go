//go:build vm

package e2e

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

func addVLAN(name, parent string, id int) string {
	return fmt.Sprintf("ip link add %s up link %s type vlan id %d", name, parent, id)
}

func flowsOpened(t *testing.T, w *lab.Weir) (n uint64) {
	t.Helper()
	for _, v := range w.VIPs(t) {
		n += v.FlowsOpened
	}
	return n
}

// joinHostVLAN gives the balancer and the switch addresses on VLAN 20, which is not Weir's.
// The switch routes the VIP over it. The function that it returns checks that nothing crosses from there.
func joinHostVLAN(t *testing.T, l *lab.Lab, balancerParent, switchParent string) func(*lab.Weir) {
	t.Helper()
	machine, outsider := lab.Rear(2), lab.Rear(1)
	l.Balancer.Sh(t, addVLAN("vlan20", balancerParent, 20))
	lab.Port{Host: l.Balancer.Host, Link: "vlan20"}.Assign(t, machine)
	lab.Serve(t, lab.Machine{Host: l.Balancer.Host, Addrs: machine})
	l.LAN.Sh(t, addVLAN("vlan20", switchParent, 20))
	l.LAN.Sysctl(t, "ipv6/conf/vlan20/disable_ipv6=0")
	lab.Port{Host: l.LAN.Host, Link: "vlan20"}.Assign(t, outsider)

	return func(w *lab.Weir) {
		t.Helper()
		before := flowsOpened(t, w)
		for _, addr := range machine.Both() {
			lab.Eventually(t, func() error { return l.LAN.Ping(t, addr) })
		}
		wire := lab.Wire{
			From: l.LAN.Interface(t, "vlan20").HardwareAddr,
			To:   l.Balancer.Interface(t, "vlan20").HardwareAddr,
		}
		for _, addr := range l.VIP.Both() {
			from := netip.AddrPortFrom(outsider.Like(addr), 1024)
			lab.Port{Host: l.LAN.Host, Link: "vlan20"}.Transmit(t,
				wire.Frame(t, from, echo(addr), "syn", ""), wire.Frame(t, from, echo(addr), "udp", "across"))
		}
		// These follow the outsider's packets through the card and the workers.
		echoesFullSize(t, l.LAN.Host, machine, 1500)
		clients := len(echoesFullSize(t, l.Client.Host, l.VIP, 1500))
		lab.Check(t, lab.Equal("flows opened", flowsOpened(t, w)-before, uint64(clients)))
	}
}

func TestCardKeepsAHostsVLANFromAnUntaggedVIP(t *testing.T) {
	c := guestCard(t)
	l := cardLab(t, "eth0", nil, nil)
	expectIsolation := joinHostVLAN(t, l, "eth0", "eth0")
	lab.Check(t, lab.Equal("the card strips tags", stripsTags(t, l.Balancer.Host, "eth0"), c.stripsTags))
	w := startOnCard(t, l, file("", tcpAndUDP(l.VIP, unprobed, addBackend(t, l, 1))))
	expectIsolation(w)

	if c.stripsTags {
		l.Balancer.Sh(t, "ethtool -K eth0 rxvlan on || true") // it fails if Weir is quicker than its own check
		lab.Eventually(t, func() error {
			return lab.Equal("the card strips tags", stripsTags(t, l.Balancer.Host, "eth0"), false)
		})
		awaitVIP(t, l)
		expectIsolation(w)
	}
	w.Stop(t)
	lab.Check(t, lab.Equal("the card strips tags", stripsTags(t, l.Balancer.Host, "eth0"), c.stripsTags))
}

func TestCardServesLinksThatAreMadeAgain(t *testing.T) {
	vlan := []string{addVLAN("eth0", "card", 10)}
	bond := []string{
		"ip link add eth0 type bond mode active-backup miimon 100",
		"ip link set card down", "ip link set card master eth0", "ip link set eth0 up",
	}
	for name, create := range map[string][]string{"VLAN": vlan, "bond": bond} {
		t.Run(name, func(t *testing.T) {
			c := guestCard(t)
			l := cardLab(t, "card", create, create)
			w := startOnCard(t, l, file("", tcpAndUDP(l.VIP, unprobed, addBackend(t, l, 1))))
			c.drives(t, w)
			echoesFullSize(t, l.Client.Host, l.VIP, 1500)
			var open []*lab.Conn
			for _, addr := range l.VIP.Both() {
				open = append(open, l.Client.Dial(t, "tcp", echo(addr)))
			}

			l.Balancer.Sh(t, "ip link del eth0")
			lab.Eventually(t, func() error { return lab.Equal("ready", w.Status(t).Ready, false) })
			l.Balancer.Sh(t, create...)
			lab.Port{Host: l.Balancer.Host, Link: "eth0"}.Assign(t, l.Balancer.Addrs)
			l.Balancer.RouteVia(t, l.Router.Addrs)

			w.AwaitReady(t)
			awaitVIP(t, l)
			c.drives(t, w)
			for _, conn := range open {
				conn.Echo(t, bulk)
			}
		})
	}
}

// A bridge hands its packets up with the tag beside the frame, where XDP does not see it.
func TestCardUnderABridge(t *testing.T) {
	bridged := []string{"ip link add br0 up type bridge", "ip link set card master br0", addVLAN("eth0", "br0", 10)}
	l := cardLab(t, "card", bridged, []string{addVLAN("eth0", "card", 10)})
	expectIsolation := joinHostVLAN(t, l, "br0", "card")
	vips := tcpAndUDP(l.VIP, unprobed, addBackend(t, l, 1))

	t.Run("an untagged bridge with VLANs is refused", func(t *testing.T) {
		said := refusal(t, l.Balancer.NewWeir(t, binary, "interface: br0\nvips:\n"+vips))
		contains(t, said, "br0", "VLAN")
	})
	expectIsolation(startOnCard(t, l, file("", vips)))
}
