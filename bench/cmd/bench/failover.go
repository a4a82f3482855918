package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

const manyFlows = 1 << 20

// A pulse sends on one UDP flow four times a millisecond, and notes the longest wait for an answer.
type pulse struct {
	last, gap atomic.Int64 // by the Unix clock, in nanoseconds
	resumed   atomic.Int64 // when that wait ended
}

func startPulse(t lab.T, from lab.Machine, to netip.Addr) *pulse {
	conn, p := from.Dial(t, "udp", netip.AddrPortFrom(to, lab.EchoPort)).Conn, new(pulse)
	lab.Check(t, conn.SetDeadline(time.Time{}))
	p.last.Store(time.Now().UnixNano())
	go func() {
		for _, err := conn.Write([]byte(".")); !errors.Is(err, net.ErrClosed); _, err = conn.Write([]byte(".")) {
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 200_000}, nil) // Go's timers take a millisecond
		}
	}()
	go func() {
		for buffer := make([]byte, 100); ; {
			if _, err := conn.Read(buffer); errors.Is(err, net.ErrClosed) {
				return
			} else if now := time.Now().UnixNano(); err == nil {
				if gap := now - p.last.Swap(now); gap > p.gap.Load() {
					p.gap.Store(gap)
					p.resumed.Store(now)
				}
			}
		}
	}()
	return p
}

// across returns the longest wait that an event causes.
func (p *pulse) across(t lab.T, event func()) time.Duration {
	p.gap.Store(0)
	event()
	after := time.Now().Add(50 * time.Millisecond).UnixNano()
	lab.Eventually(t, func() error { return lab.Equal("answers have resumed", p.last.Load() > after, true) })
	return time.Duration(p.gap.Load())
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// takeover cuts the master off the switch. It is timed from that one's last advert, since the cut falls anywhere between two.
func (b *bench) takeover(t lab.T) {
	starts := []struct {
		name  string
		start func(l *lab.Lab, m lab.Machine, priority int)
	}{
		{"Weir", func(l *lab.Lab, m lab.Machine, priority int) {
			m.NewWeir(t, b.weir, fmt.Sprintf(`{interface: eth0, vrrpInstances: [{id: 7, priority: %d, advertInterval: 100ms, virtualIPAddresses: [%s], snatAddresses: [%s]}],
				vips: [{address: %[2]s, port: %[4]d, protocol: udp, backends: [{address: %s}]}]}`, priority, l.VIP.V4, lab.OnLAN(98).V4, lab.EchoPort, l.Backends[0].V4)).Start(t)
		}},
		{"keepalived", func(l *lab.Lab, m lab.Machine, priority int) {
			m.Forward(t)
			m.Run(t, "nft", fmt.Sprintf(`table ip balance {
				chain prerouting { type nat hook prerouting priority dstnat; ip daddr %s dnat to %s; }
				chain postrouting { type nat hook postrouting priority srcnat; ct status dnat masquerade; }
			}`, l.VIP.V4, l.Backends[0].V4))
			m.Keepalived(t, fmt.Sprintf("vrrp_instance a {\ninterface eth0\nversion 3\nadvert_int 0.1\nvirtual_router_id 7\npriority %d\nvirtual_ipaddress {\n%s\n}\n}\n", priority, l.VIP.V4))
		}},
	}
	var (
		times  []*series
		trials []trial
	)
	for _, c := range starts {
		l, s := lab.New(t, lab.Options{Backends: 1}), b.report.series("Failover at 100 ms adverts, from the last advert to an answer", c.name, "ms")
		c.start(l, l.Balancer, 150)
		c.start(l, l.Join(t, "standby", lab.OnLAN(3), 1), 100)
		times, trials = append(times, s), append(trials, func() { lab.Check(t, lab.Equal("it has run", lab.Run(func(t lab.T) { s.add(cutMaster(t, l)) }), true)) })
	}
	interleave(3*b.rounds, trials)
	b.report.ratio("Weir to keepalived", times[0], times[1], atMost(1))
	for _, s := range times {
		beyond := b.report.series("The same, beyond the protocol's own 360.9 ms", s.contender, "ms")
		for _, v := range s.values {
			beyond.add(v - 300 - 100*(256-100)/256.0)
		}
	}
}

func cutMaster(t lab.T, l *lab.Lab) float64 {
	time.Sleep(time.Second)                   // for the first to be master again
	l.Router.Sh(t, "ip neigh flush dev eth0") // keepalived may leave it wrong after a partition
	lab.Eventually(t, func() error { return l.Client.Ping(t, l.VIP.V4) })
	lab.Check(t, lab.Equal("the master", l.Router.NeighbourMAC(t, l.VIP.V4), l.Balancer.Interface(t, "eth0").HardwareAddr.String()))
	p, wire := startPulse(t, l.Client, l.VIP.V4), lab.Port{Host: l.Backends[0].Host, Link: "eth0"}.Capture(t)
	defer l.LAN.Run(t, "ip", "link", "set", "dev", "balancer", "master", "bridge0")

	var last time.Time
	advert := func(frame []byte) bool { return len(frame) > 36 && frame[23] == 112 }
	cut := l.LAN.Start(t, "sh", "-c", "sleep 0.25; ip link set dev balancer nomaster")
	for frame := wire.Next(t, advert); frame[36] == 150; frame = wire.Next(t, advert) {
		last = time.Now()
	}
	lab.Check(t, cut.Wait())
	lab.Eventually(t, func() error {
		return lab.Equal("answers have resumed", p.resumed.Load() > last.Add(300*time.Millisecond).UnixNano(), true)
	})
	return milliseconds(time.Unix(0, p.resumed.Load()).Sub(last))
}

// crowded is a lab with an appliance that can hold a million flows. They are those of DSR, which needs no answers to establish them.
type crowded struct {
	*lab.Lab
	file string
}

func newCrowded(t lab.T, top string) crowded {
	l := lab.New(t, lab.Options{Backends: 1})
	return crowded{l, fmt.Sprintf(`{interface: eth0, %s, vips: [
		{address: %s, port: 9, protocol: udp, mode: dsr, timeouts: {idle: 1h}, backends: [{address: %s}]},
		{address: %s, port: %d, protocol: udp, backends: [{address: %[3]s}]}]}`, top, vips.V4, l.Backends[0].V4, l.VIP.V4, lab.EchoPort)}
}

const roomForMany = "maxFlows: 1310720"

func (c crowded) fill(t lab.T, w *lab.Weir) {
	queue := lab.Port{Host: c.Router.Host, Link: "eth0"}.OpenQueue(t, 0)
	from, to := c.Router.Interface(t, "eth0").HardwareAddr, c.Balancer.Interface(t, "eth0").HardwareAddr
	for n := 0; n < manyFlows || w.Status(t).Flows < manyFlows; { // some are lost
		for end := n + 1<<14; n < end; n++ {
			frame := datagram(t, n, vips.V4, from, to)
			if lab.Inject(t, queue, frame, frame); n%64 == 0 {
				time.Sleep(100 * time.Microsecond)
			}
		}
	}
}

func (b *bench) restart(t lab.T) {
	var trials []trial
	for _, size := range []struct{ name, keys string }{{"few flows", "maxFlows: 262144"}, {"1M flows", roomForMany}} {
		c := newCrowded(t, "persist: true, bpfDir: "+lab.NewHost(t, "pins").BPFDir(t)+", "+size.keys)
		w := c.Balancer.NewWeir(t, b.weir, c.file).Start(t)
		if size.keys == roomForMany {
			c.fill(t, w)
		}
		for _, end := range []struct {
			name string
			end  func()
		}{{"SIGTERM", func() { w.Stop(t) }}, {"SIGKILL", func() { w.Kill() }}} {
			s := b.report.series("Forwarding gap on a restart, "+size.name, end.name, "ms")
			b.report.expect(s, atMost(500))
			trials = append(trials, func() {
				lab.Run(func(round lab.T) {
					s.add(milliseconds(startPulse(round, c.Client, c.VIP.V4).across(round, func() { end.end(); w.Start(t) })))
				})
			})
		}
	}
	interleave(b.rounds, trials)
}

// The bytes of one such flow in the format of flow sync.
const flowBytes = 42

func (b *bench) copy(t lab.T) {
	c := newCrowded(t, fmt.Sprintf("%s, flowSync: {peers: [192.0.2.2, 192.0.2.3], keyFile: %s}", roomForMany, writeFile(t, "key", strings.Repeat("k", 32))))
	second, w := c.Join(t, "standby", lab.OnLAN(3), 1), c.Balancer.NewWeir(t, b.weir, c.file).Start(t)
	c.fill(t, w)
	echo := lab.Serve(t, c.Balancer)
	own, plain := b.report.series("Copying 1M flows to a peer", "Weir", "s"), b.report.series("Copying 1M flows to a peer", "as many bytes echoed by plain TCP", "s")
	interleave(b.rounds, []trial{func() {
		joiner := second.NewWeir(t, b.weir, c.file).Start(t)
		status := joiner.Status(t)
		lab.Check(t, errors.Join(lab.Equal("state", status.FlowSync.Peers[0].State, ctrl.SyncCurrent), lab.Equal(fmt.Sprint(status.Flows, " flows are nearly all"), status.Flows > manyFlows*99/100, true)))
		own.add(status.FlowSync.Peers[0].CopyTime.Seconds())
		joiner.Stop(t)
	}, func() {
		conn, began := second.Dial(t, "tcp", netip.AddrPortFrom(echo.V4, lab.EchoPort)), time.Now()
		go func() { _, _ = conn.Write(make([]byte, manyFlows*flowBytes)) }()
		_, err := io.CopyN(io.Discard, conn, manyFlows*flowBytes)
		lab.Check(t, err)
		plain.add(time.Since(began).Seconds())
	}})
	b.report.expect(own, atMost(5))
	b.report.ratio("Weir to plain TCP", own, plain, reported)
}
