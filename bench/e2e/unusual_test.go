package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl/model"
)

func listenUDP(t *testing.T, h *lab.Host, at netip.AddrPort) (conn *net.UDPConn) {
	lab.Check(t, h.Do(func() (err error) { conn, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(at)); return err }))
	t.Cleanup(func() { _ = conn.Close() })
	lab.Check(t, conn.SetDeadline(time.Now().Add(lab.Patience)))
	return conn
}

func TestOptionsAndExtensionHeadersReachTheBackend(t *testing.T) {
	eachMode(t, lab.Options{Backends: 1}, func(t *testing.T, l *lab.Lab, _ model.Mode, key string) {
		start(t, l, file("", tcpAndUDP(l.VIP, key, l.Backends...)))
		each(t, l.VIP, func(t *testing.T, network string, to netip.AddrPort) {
			// Both have the type that is set aside for experiments (RFC 4727).
			level, name, option := syscall.IPPROTO_IP, syscall.IP_OPTIONS, "\x9e\x08weir\x00\x00"
			if to.Addr().Is6() {
				level, name, option = syscall.IPPROTO_IPV6, syscall.IPV6_DSTOPTS, "\x00\x00\x1e\x04weir"
			}
			c, capture := l.Client.Dial(t, network, to), lab.Port{Host: l.Backends[0].Host, Link: "eth0"}.Capture(t)
			raw, err := c.Conn.(syscall.Conn).SyscallConn()
			lab.Check(t, err)
			lab.Check(t, raw.Control(func(fd uintptr) { err = syscall.SetsockoptString(int(fd), level, name, option) }))
			lab.Check(t, err)

			c.Echo(t, 1000)
			capture.Next(t, func(frame []byte) bool { return bytes.Contains(frame, []byte(option[1:])) })
		})
	})
}

// The backend speaks first, so no packet of the flow has passed the appliance.
func TestUnderDSRTooBigReachesABackendWithoutAFlow(t *testing.T) {
	for _, mode := range []model.Mode{model.DSR, model.DSRIPIP, model.DSRGRE} {
		t.Run(string(mode), func(t *testing.T) {
			l := lab.NewFor(t, mode, binary, lab.Options{Backends: 1})
			b := l.Backends[0]
			l.Router.Sh(t, "ip link set eth1 mtu 1280")
			w := start(t, l, file("", strings.ReplaceAll(vip(l.VIP, "protocol: udp, mode: "+string(mode), b), "7000", "7001")))

			for _, addr := range l.VIP.Both() {
				conn, client := listenUDP(t, b.Host, netip.AddrPortFrom(addr, 7001)), l.Client.Like(addr)
				lab.Eventually(t, func() error {
					_, err := conn.WriteToUDPAddrPort(make([]byte, 1400), echo(client))
					return errors.Join(err, lab.Contains(b.Sh(t, fmt.Sprint("ip route get ", client)), "mtu 1280"))
				})
			}
			lab.Check(t, lab.Equal("flows", w.Status(t).Flows, 0))
		})
	}
}

func TestNATKeepsOneClientPortsFlowsToTwoVIPsApart(t *testing.T) {
	l, second := lab.NewFor(t, model.NAT, binary, lab.Options{Backends: 1}), lab.OnLAN(101)
	const keys = "mode: nat, protocol: udp"
	start(t, l, file("", vip(l.VIP, keys, l.Backends...), vip(second, keys, l.Backends...)))

	for _, addr := range l.VIP.Both() {
		conn, answer := listenUDP(t, l.Client.Host, echo(l.Client.Like(addr))), make([]byte, 100)
		for _, to := range []netip.Addr{addr, second.Like(addr), addr} {
			_, err := conn.WriteToUDPAddrPort(nil, echo(to))
			lab.Check(t, err)
			n, from, err := conn.ReadFromUDPAddrPort(answer)
			lab.Check(t, errors.Join(err, lab.Equal("the answer's source", from, echo(to))))
			contains(t, string(answer[:n]), l.Client.Like(addr).String())
		}
	}
}

func TestReplyFragmentsArriveBackwardsAtASNATAddress(t *testing.T) {
	l := lab.New(t, lab.Options{Backends: 1, Queues: 3})
	f := newForger(t, l, start(t, l, file("snat: {addresses: [192.0.2.8, '2001:db8:1::8']}", vip(l.VIP, "protocol: udp", l.Backends...))))

	for _, addr := range l.VIP.Both() {
		c, payload := l.Client.Dial(t, "udp", echo(addr)), strings.Repeat("weir", 300)
		for i, piece := range slices.Backward(lab.Fragments(f.Frame(t, echo(l.Backends[0].Like(addr)), c.Seen, "udp", payload), 200)) {
			lab.Inject(t, f.queues[i%3], piece)
		}
		answer := make([]byte, 2000)
		n, err := c.Read(answer)
		lab.Check(t, errors.Join(err, lab.Equal("the reply", string(answer[:n]), payload)))
	}
}
