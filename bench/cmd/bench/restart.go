package main

import (
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

const (
	manyFlows   = 1 << 20
	roomForMany = "maxFlows: 1310720"
)

// A flowLab has a file with a VIP that can be given a million flows.
// They are those of DSR, which needs no answers to establish them.
type flowLab struct {
	*lab.Lab
	file string
}

func newFlowLab(t lab.T, top string) flowLab {
	const file = `{interface: eth0, %s, vips: [
		{address: %s, port: 9, protocol: udp, mode: dsr, timeouts: {idle: 1h}, backends: [{address: %s}]},
		{address: %s, port: %d, protocol: udp, backends: [{address: %[3]s}]}]}`
	l := lab.New(t, lab.Options{Backends: 1})
	return flowLab{l, fmt.Sprintf(file, top, vips.V4, l.Backends[0].V4, l.VIP.V4, lab.EchoPort)}
}

func (l flowLab) fill(t lab.T, w *lab.Weir) {
	queue := lab.Port{Host: l.Router.Host, Link: "eth0"}.OpenQueue(t, 0)
	from, to := l.Router.Interface(t, "eth0").HardwareAddr, l.Balancer.Interface(t, "eth0").HardwareAddr
	for n := 0; n < manyFlows || w.Status(t).Flows < manyFlows; { // some are lost
		for end := n + 1<<14; n < end; n++ {
			frame := datagram(t, n, vips.V4, from, to)
			lab.Inject(t, queue, frame, frame)
			if n%64 == 0 {
				time.Sleep(100 * time.Microsecond)
			}
		}
	}
}

// restart times the gap in forwarding while the process is replaced.
func (b *bench) restart(t lab.T) {
	var trials []trial
	for _, size := range []struct{ name, keys string }{{"few flows", "maxFlows: 262144"}, {"1M flows", roomForMany}} {
		l := newFlowLab(t, "persist: true, bpfDir: "+lab.NewHost(t, "pins").BPFDir(t)+", "+size.keys)
		w := l.Balancer.NewWeir(t, b.weir, l.file).Start(t)
		if size.keys == roomForMany {
			l.fill(t, w)
		}
		for _, signal := range []struct {
			name string
			stop func()
		}{{"SIGTERM", func() { w.Stop(t) }}, {"SIGKILL", func() { w.Kill() }}} {
			s := b.report.series("Forwarding gap on a restart, "+size.name, signal.name, "ms")
			b.report.expect(s, atMost(500))
			restart := func() {
				signal.stop()
				w.Start(t)
			}
			trials = append(trials, func() {
				inOwnLab(t, "the restart", func(round lab.T) {
					s.add(milliseconds(startPinger(round, l.Client, l.VIP.V4).across(round, restart)))
				})
			})
		}
	}
	interleave(b.rounds, trials)
}

// The bytes of one such flow in the format of flow sync.
const flowBytes = 42

// copy times how long flow sync takes to give a new peer the whole table.
func (b *bench) copy(t lab.T) {
	key := writeFile(t, "key", strings.Repeat("k", 32))
	l := newFlowLab(t, fmt.Sprintf("%s, flowSync: {peers: [192.0.2.2, 192.0.2.3], keyFile: %s}", roomForMany, key))
	second := l.Join(t, "standby", lab.OnLAN(3), 1)
	l.fill(t, l.Balancer.NewWeir(t, b.weir, l.file).Start(t))
	echo := lab.Serve(t, l.Balancer)

	own := b.report.series("Copying 1M flows to a peer", "Weir", "s")
	bySync := func() {
		peer := second.NewWeir(t, b.weir, l.file).Start(t)
		status := peer.Status(t)
		lab.Check(t, lab.Equal("state", status.FlowSync.Peers[0].State, ctrl.SyncCurrent))
		lab.Check(t, lab.Equal(fmt.Sprint(status.Flows, " flows are nearly all"), status.Flows > manyFlows*99/100, true))
		own.add(status.FlowSync.Peers[0].CopyTime.Seconds())
		peer.Stop(t)
	}
	plain := b.report.series("Copying 1M flows to a peer", "as many bytes echoed by plain TCP", "s")
	byPlainTCP := func() {
		conn := second.Dial(t, "tcp", netip.AddrPortFrom(echo.V4, lab.EchoPort))
		began := time.Now()
		go func() { _, _ = conn.Write(make([]byte, manyFlows*flowBytes)) }()
		_, err := io.CopyN(io.Discard, conn, manyFlows*flowBytes)
		lab.Check(t, err)
		plain.add(time.Since(began).Seconds())
	}
	interleave(b.rounds, []trial{bySync, byPlainTCP})
	b.report.expect(own, atMost(5))
	b.report.ratio("Weir to plain TCP", own, plain, reported)
}
