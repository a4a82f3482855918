package e2e

import (
	"errors"
	"net/netip"
	"slices"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/fastpath/xsk"
)

// A forger sends hand-made frames to the balancer, on the queues that it chooses.
type forger struct {
	t      *testing.T
	weir   *lab.Weir
	eth    layers.Ethernet
	queues []*xsk.UMEM
	port   layers.TCPPort
}

func newForger(t *testing.T, l *lab.Lab, w *lab.Weir) *forger {
	f := &forger{t: t, weir: w, eth: layers.Ethernet{
		SrcMAC: l.Router.Interface(t, "eth0").HardwareAddr, DstMAC: l.Balancer.Interface(t, "eth0").HardwareAddr, EthernetType: layers.EthernetTypeIPv4,
	}}
	for queue := range w.Status(t).Interfaces[0].Queues {
		f.queues = append(f.queues, lab.Port{Host: l.LAN.Host, Link: "balancer"}.OpenQueue(t, queue))
	}
	// Answers to forged sources end at the router.
	l.Router.Sh(t, "ip route add blackhole 198.18.0.0/15")
	return f
}

func (f *forger) frame(from netip.Addr, to netip.AddrPort, udp bool, payload string) []byte {
	f.port++
	ip := &layers.IPv4{Version: 4, TTL: 64, Protocol: layers.IPProtocolTCP, SrcIP: from.AsSlice(), DstIP: to.Addr().AsSlice()}
	var transport interface {
		gopacket.SerializableLayer
		SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
	} = &layers.TCP{SrcPort: f.port, DstPort: layers.TCPPort(to.Port()), SYN: true}
	if udp {
		ip.Protocol, transport = layers.IPProtocolUDP, &layers.UDP{SrcPort: layers.UDPPort(f.port), DstPort: layers.UDPPort(to.Port())}
	}
	buffer := gopacket.NewSerializeBuffer()
	lab.Check(f.t, errors.Join(transport.SetNetworkLayerForChecksum(ip),
		gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, &f.eth, ip, transport, gopacket.Payload(payload))))
	return buffer.Bytes()
}

// open sends n first packets over the queues, and returns how many flows they opened.
func (f *forger) open(n int, from netip.Addr, to netip.AddrPort, udp bool, queues ...int) uint64 {
	count := func() (opened, judged uint64) {
		for _, v := range f.weir.VIPs(f.t) {
			opened, judged = opened+v.FlowsOpened, judged+v.FlowsOpened+v.Drops["rate_limited"]
		}
		return opened, judged
	}
	openedBefore, judgedBefore := count()
	for i := range n {
		lab.Inject(f.t, f.queues[queues[i%len(queues)]], f.frame(from, to, udp, ""))
	}
	var opened, judged uint64
	lab.Eventually(f.t, func() error {
		opened, judged = count()
		return lab.Equal("packets judged", judged-judgedBefore, uint64(n))
	})
	return opened - openedBefore
}

func TestSYNLimitsOnOneQueueAndOnSeveral(t *testing.T) {
	l := lab.New(t, lab.Options{Backends: 1, Queues: 3})
	// A worker earns a token in three seconds, which is the most that a slow run can add.
	const nodeWide = "rateLimit: {enabled: true, perSourcePacketsPerSecond: 1, burst: 30}"
	usual, second, tight, generous, exempt := lab.OnLAN(100), lab.OnLAN(101), lab.OnLAN(102), lab.OnLAN(103), lab.OnLAN(104)
	w := start(t, l, file(nodeWide,
		tcpAndUDP(usual, "", l.Backends...),
		vip(second, "", l.Backends...),
		vip(tight, "rateLimit: {perSourcePacketsPerSecond: 1, burst: 9}", l.Backends...),
		vip(generous, "rateLimit: {perSourcePacketsPerSecond: 1, burst: 90}", l.Backends...),
		vip(exempt, "rateLimit: {enabled: false}", l.Backends...)))
	f := newForger(t, l, w)
	a, b := netip.MustParseAddr("198.18.0.1"), netip.MustParseAddr("198.18.0.2")
	expect := func(what string, want uint64, from netip.Addr, to lab.Addrs, udp bool, queues ...int) {
		t.Helper()
		if got := f.open(150, from, echo(to.V4), udp, queues...); got < want || got > want+uint64(len(queues)) {
			t.Errorf("%s: %d of 150 passed, want %d", what, got, want)
		}
	}

	expect("a source on one queue", 10, a, usual, false, 1)
	expect("a source on all queues", 30, b, usual, false, 0, 1, 2)
	expect("another VIP under the node's limit", 0, b, second, false, 0, 1, 2)
	expect("a tighter VIP", 9, b, tight, false, 0, 1, 2)
	expect("a more generous VIP", 90, b, generous, false, 0, 1, 2)
	expect("an exempt VIP", 150, b, exempt, false, 0, 1, 2)
	expect("UDP", 150, b, usual, true, 0, 1, 2)

	c := l.Client.Dial(t, "tcp", echo(tight.V4))
	f.open(150, l.Client.V4, echo(tight.V4), false, 0, 1, 2)
	c.Echo(t, 1<<20)
}

func TestAFloodOfSourcesEvictsNoConnectionAndLosesNoFrame(t *testing.T) {
	const maxFlows = 2000
	l := lab.New(t, lab.Options{Backends: 2, Queues: 3})
	w := start(t, l, file("maxFlows: 2000\nrateLimit: {perSourcePacketsPerSecond: 1000, burst: 1000}", tcpAndUDP(l.VIP, "", l.Backends...)))
	var conns []*lab.Conn
	for range 20 {
		conns = append(conns, l.Client.Dial(t, "tcp", echo(l.VIP.V4)), l.Client.Dial(t, "udp", echo(l.VIP.V6)))
	}

	f, source := newForger(t, l, w), netip.MustParseAddr("198.18.0.0")
	for i := range 10 * maxFlows {
		source = source.Next()
		lab.Inject(t, f.queues[i%3], f.frame(source, echo(l.VIP.V4), false, ""))
		if i%200 == 0 {
			lab.Inject(t, f.queues[i%3], f.frame(source, netip.AddrPortFrom(l.VIP.V4, 1), true, "dropped"), f.frame(source, netip.AddrPortFrom(l.VIP.V4, 1), false, "reset"))
			conns = append(conns, l.Client.Dial(t, "tcp", echo(l.VIP.V4)))
		}
	}

	for _, c := range conns {
		seen := c.Seen
		c.Echo(t, 100)
		lab.Check(t, lab.Equal("source", c.Seen, seen))
	}
	lab.Eventually(t, func() error {
		s := w.Status(t)
		errs := []error{lab.Equal("flows within maxFlows", s.Flows <= maxFlows, true), lab.Equal("evictions", s.FlowsEnded["evicted"] > 5*maxFlows, true)}
		for _, worker := range s.Workers {
			dropped := uint64(0)
			for _, n := range worker.Drops {
				dropped += n
			}
			errs = append(errs,
				lab.Equal("packets accounted for", worker.Sent+dropped, worker.Received+worker.Resets+worker.Unreachables),
				lab.Equal("frames at rest", worker.Frames.Free+worker.Frames.Receiving, worker.Frames.Total))
		}
		return errors.Join(errs...)
	})
}

func TestTheBackendsKernelStillRejectsCorruptPackets(t *testing.T) {
	l := lab.New(t, lab.Options{Backends: 1})
	w := start(t, l, file("", vip(l.VIP, "protocol: udp", l.Backends...)))
	f, capture := newForger(t, l, w), lab.Port{Host: l.Backends[0].Host, Link: "eth0"}.Capture(t)
	send := func(payload string, flip byte) {
		frame := f.frame(netip.MustParseAddr("198.18.0.1"), echo(l.VIP.V4), true, payload)
		frame[len(frame)-2] ^= flip
		lab.Inject(t, f.queues[0], frame)
	}

	for i := range 50 {
		send("a datagram that was damaged on its way", byte(i+1))
	}
	send("a datagram that arrives just as it left", 0)

	// The echo of the last comes after any echo of the others.
	capture.Next(t, func(frame []byte) bool {
		if len(frame) < 50 || !slices.Equal(frame[42:50], []byte("backend1")) {
			return false
		}
		contains(t, string(frame), "just as it left")
		return true
	})
	lab.Check(t, lab.Equal("forwarded", w.VIPs(t)[0].PacketsIn, 51))
}
