package e2e

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

func TestVLANOffloadsAreOffJustWhileWeirIsAttached(t *testing.T) {
	l := lab.New(t, lab.Options{})
	dir := l.Balancer.BPFDir(t)
	offloadsAre := func(state string) error {
		return lab.Contains(l.Balancer.Sh(t, "ethtool -k eth0"), "rx-vlan-offload: "+state, "rx-vlan-stag-hw-parse: "+state)
	}

	w := start(t, l, file(""))
	lab.Check(t, offloadsAre("off"))
	_, _ = l.Balancer.Try(t, "ethtool", "-K", "eth0", "rxvlan", "on") // which complains if Weir is quicker than its check
	lab.Eventually(t, func() error { return offloadsAre("off") })
	w.Stop(t)
	lab.Check(t, offloadsAre("on"))

	w = start(t, l, file("persist: true\nbpfDir: "+dir))
	w.Stop(t)
	w.Start(t).Stop(t)
	lab.Check(t, offloadsAre("off"))
	l.Balancer.Run(t, binary, "detach", "--bpf-dir", dir)
	lab.Check(t, offloadsAre("on"))
}

// A bridge moves each tag into metadata, as a card does, and a veth passes that on.
func TestATaggedPacketNeverCountsAsUntagged(t *testing.T) {
	l := lab.New(t, lab.Options{Backends: 1, Uplink: func(balancer *lab.Host, lan lab.Switch) {
		lan.Plug(t, lab.Port{Host: balancer, Link: "uplink"}, 1)
		balancer.Sh(t, "ip link add eth0 up type veth peer name peer0", "ip link add bridge0 up type bridge",
			"ip link set peer0 up master bridge0", "ip link set uplink master bridge0")
	}})
	l.Balancer.Sysctl(t, "ipv4/conf/all/arp_ignore=1") // or the bridge would answer for eth0
	w := start(t, l, file("", tcpAndUDP(l.VIP, "", l.Backends...)))
	sender := lab.Port{Host: l.LAN.Host, Link: "balancer"}.OpenQueue(t, 0)
	wire := lab.Wire{From: l.Router.Interface(t, "eth0").HardwareAddr, To: l.Balancer.Interface(t, "eth0").HardwareAddr}
	datagram := func(port uint16) []byte {
		return wire.Frame(t, netip.AddrPortFrom(l.Client.V4, 1024), netip.AddrPortFrom(l.VIP.V4, port), "udp", strings.Repeat("x", 40))
	}

	const closedPort = 9
	for _, tag := range [][]byte{{0x81, 0x00, 0, 20}, {0x88, 0xa8, 0, 20}} {
		lab.Inject(t, sender, slices.Insert(datagram(closedPort), 12, tag...))
	}
	lab.Inject(t, sender, datagram(lab.EchoPort))
	lab.Eventually(t, func() error { return lab.Equal("flows of untagged packets", w.Status(t).Flows, 1) })
	lab.Check(t, lab.Equal("tagged packets that a worker saw", w.Status(t).Workers[0].Drops["closed_port"], 0))
}
