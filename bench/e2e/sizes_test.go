package e2e

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl/model"
)

func setMTU(t *testing.T, l *lab.Lab, mtu int, machines ...lab.Machine) {
	for _, m := range machines {
		l.LAN.Sh(t, fmt.Sprintf("ip link set dev %s mtu %d", m.Name, mtu))
		m.Sh(t, fmt.Sprint("ip link set eth0 mtu ", mtu))
	}
}

func learned(t *testing.T, h *lab.Host, to netip.Addr, mtu int) {
	t.Helper()
	contains(t, h.Sh(t, "ip route get "+to.String()), fmt.Sprint("mtu ", mtu))
}

// Both ends have wide links, so neither knows of the narrow one until it is told.
func TestTransfersFinishThroughALinkOf1280Bytes(t *testing.T) {
	eachLane(t, func(t *testing.T, start starter) {
		eachMode(t, lab.Options{Backends: 2, Queues: 3}, func(t *testing.T, l *lab.Lab, _ model.Mode, key string) {
			beyond := func(n int) lab.Addrs {
				return lab.ParseAddrs(fmt.Sprint("198.18.0.", n), fmt.Sprint("2001:db8:4::", n))
			}
			far, modem := lab.Port{Host: lab.NewHost(t, "far"), Link: "eth0"}, lab.Port{Host: l.Client.Host, Link: "eth1"}
			lab.Connect(t, far, modem, 1)
			far.Assign(t, beyond(2))
			modem.Assign(t, beyond(1))
			far.RouteVia(t, beyond(1))
			modem.Forward(t)
			modem.Sh(t, "ip link set eth0 mtu 1280")
			l.Router.Sh(t, "ip link set eth1 mtu 1280")
			l.Router.RouteVia(t, l.Client.Addrs)
			start(t, l, file("", vip(l.VIP, key, l.Backends...)))

			for _, addr := range l.VIP.Both() {
				c := far.Dial(t, "tcp", echo(addr))
				c.Echo(t, 2<<20)
				learned(t, far.Host, addr, 1280)
				learned(t, l.Backends[slices.IndexFunc(l.Backends, func(b *lab.Backend) bool { return b.Name == c.Backend })].Host, c.Seen.Addr(), 1280)
			}
		})
	})
}

func TestDatagramsOf60000Bytes(t *testing.T) {
	besideTheLane(t, func(t *testing.T, start starter) {
		eachMode(t, lab.Options{Backends: 2, Queues: 3}, func(t *testing.T, l *lab.Lab, mode model.Mode, key string) {
			start(t, l, file("", vip(l.VIP, key+", protocol: udp", l.Backends...)))
			for _, addr := range l.VIP.Both() {
				if c := l.Client.Dial(t, "udp", echo(addr)); addr.Is6() && mode.Tunnels() {
					// Only an IPv6 packet's sender may divide it, so it costs a datagram to learn the tunnel's size.
					lab.Eventually(t, func() error { return c.TryEcho(60000, time.Second) })
				}
				for _, b := range l.Backends {
					c := dialUntil(t, l.Client, "udp", echo(addr), b)
					for _, size := range []int{60000, 1473, 60000} {
						c.Echo(t, size)
						lab.Check(t, lab.Equal("backend", c.Backend, b.Name))
					}
				}
			}
		})
	})
}

func TestFragmentsArriveBackwardsAndOnEveryQueue(t *testing.T) {
	eachMode(t, lab.Options{Backends: 2, Queues: 3}, func(t *testing.T, l *lab.Lab, _ model.Mode, key string) {
		f := newForger(t, l, start(t, l, file("", vip(l.VIP, key+", protocol: udp", l.Backends...))))
		for _, addr := range l.VIP.Both() {
			c := l.Client.Dial(t, "udp", echo(addr))
			payload := string(slices.Repeat([]byte("weir"), 300)[:1200-8+1]) // the last fragment holds one byte
			pieces := lab.Fragments(f.Frame(t, c.LocalAddr().(*net.UDPAddr).AddrPort(), echo(addr), "udp", payload), 200)
			for i, piece := range slices.Backward(pieces) {
				lab.Inject(t, f.queues[i%3], piece)
			}

			answer := make([]byte, 2000)
			n, err := c.Read(answer)
			lab.Check(t, err)
			contains(t, string(answer[:n]), c.Backend, payload)
		}
	})
}

func TestJumboFrames(t *testing.T) {
	eachMode(t, lab.Options{Backends: 1, Queues: 2}, func(t *testing.T, l *lab.Lab, mode model.Mode, key string) {
		setMTU(t, l, 9000, l.Balancer, l.Router)
		l.Router.Sh(t, "ip link set eth1 mtu 9000")
		l.Client.Sh(t, "ip link set eth0 mtu 9000")
		b := l.Backends[0]
		if mode.Tunnels() { // which can also be had on the link
			b = lab.Serve(t, l.Join(t, "near", lab.OnLAN(50), 1))
			b.AcceptVIP(t, l.VIP)
			b.Decap(t, binary, "--sources", l.Balancer.List(), "--vips", l.VIP.List())
		}
		setMTU(t, l, 9000, b.Machine)
		w := start(t, l, file("", tcpAndUDP(l.VIP, key, b)))

		each(t, l.VIP, func(t *testing.T, network string, to netip.AddrPort) {
			c := l.Client.Dial(t, network, to)
			for _, size := range map[string][]int{"tcp": {4 << 20}, "udp": {1700, 1800, 3500, 3900, 4100, 8100, 8880}}[network] {
				c.Echo(t, size)
			}
		})
		for _, v := range w.VIPs(t) {
			if v.BytesIn/v.PacketsIn < 2000 {
				t.Errorf("%s: %d bytes came in %d packets", v.Key(), v.BytesIn, v.PacketsIn)
			}
		}
		accounted(t, w)
	})
}

func TestANarrowInterfaceOfWeirsOwnIsAnnounced(t *testing.T) {
	eachLane(t, func(t *testing.T, start starter) {
		l := lab.New(t, lab.Options{})
		rear, port := lab.NewSwitch(t, "rear"), lab.Port{Host: l.Balancer.Host, Link: "eth1"}
		rear.Plug(t, port, 1)
		rear.Wire(t, port.Name)
		port.Assign(t, lab.Rear(2))
		port.Sh(t, "ip link set eth1 mtu 1300")
		b := lab.Serve(t, rear.NewMachine(t, "server", lab.Rear(11), 1))
		b.Sh(t, "ip route change 203.0.113.0/24 dev eth0 mtu 1300 advmss 1460", "ip route add 2001:db8:3::2 dev eth0 mtu 1300 advmss 1440")
		start(t, l, "interfaces: [eth0, eth1]\nvips:\n"+vip(l.VIP, "", b))

		for _, addr := range l.VIP.Both() {
			l.Client.Dial(t, "tcp", echo(addr)).Echo(t, 1<<20)
			learned(t, l.Client.Host, addr, 1300)
		}
	})
}

func TestAPacketWithNoHopLeftIsAnswered(t *testing.T) {
	besideTheLane(t, func(t *testing.T, start starter) {
		l := lab.New(t, lab.Options{Backends: 1})
		w := start(t, l, file("", vip(l.VIP, "", l.Backends...)))
		l.Client.Sysctl(t, "ipv4/ip_default_ttl=2", "ipv6/conf/eth0/hop_limit=2")

		for _, addr := range l.VIP.Both() {
			_, err := l.Client.TryDial("tcp", echo(addr), lab.Patience)
			contains(t, fmt.Sprint(err), "no route to host")
		}
		lab.Check(t, lab.Equal("answers", w.Status(t).Workers[0].TimeExceededs, drops(t, w, "ttl_expired")))
	})
}
