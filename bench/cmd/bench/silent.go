package main

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

// silentBackends times how soon a VIP's backend is seen to die and to recover, beside the silent backends of others.
// Its probes are frequent, so that a delay is not lost in their jitter. The others have the default timing.
func (b *bench) silentBackends(t lab.T) {
	const (
		measure = "A backend's death and recovery are noticed"
		silent  = 12_000
	)
	var (
		trials []trial
		all    []*series
	)
	l := lab.New(t, lab.Options{Backends: 1})
	backend := l.Backends[0]
	const entry = "- {address: %s, port: %d, backends: [{address: %s}], healthCheck: {interval: 200ms}}\n"
	own := "interface: eth0\nvips:\n" + fmt.Sprintf(entry, l.VIP.V4, lab.EchoPort, backend.V4)
	for _, c := range []struct{ name, others string }{
		{"alone", ""},
		{"beside 12,000 silent in 2 VIPs", l.SilentVIPs(t, 2, silent, "")},
		{"beside 12,000 silent in 1,200 VIPs", l.SilentVIPs(t, 1200, silent, "")},
		{"beside 12,000 silent in 1,200 DSR VIPs", l.SilentVIPs(t, 1200, silent, "mode: dsr-ipip")},
	} {
		took := b.report.series(measure, c.name, "ms")
		all = append(all, took)
		trials = append(trials, func() {
			w := l.Balancer.NewWeir(t, b.weir, own+c.others).Start(t)
			w.Quiet()
			defer w.Stop(t)
			took.add(milliseconds(flap(t, l)))
		})
	}
	interleave(b.rounds, trials)
	for _, beside := range all[1:] {
		b.report.ratio(strings.TrimPrefix(beside.contender, "beside ")+" / alone", beside, all[0], atMost(1.2))
	}
}

// flap returns the mean time in which the VIP's clients find that its backend has gone and come back.
func flap(t lab.T, l *lab.Lab) time.Duration {
	const flaps = 5
	backend := l.Backends[0]
	vip := netip.AddrPortFrom(l.VIP.V4, lab.EchoPort)
	await := func(served bool) {
		lab.Eventually(t, func() error {
			conn, err := l.Client.TryDial("tcp", vip, time.Second)
			if err == nil {
				_ = conn.Close()
			}
			return lab.Equal("served", err == nil, served)
		})
	}
	// Only the probes, which come from the machine's ephemeral ports, are refused.
	const rule = "nft 'add table ip probes; add chain ip probes in { type filter hook input priority 0; }; " +
		"add rule ip probes in tcp sport 32768-60999 tcp flags syn reject with tcp reset'"
	await(true)
	began := time.Now()
	for range flaps {
		backend.Sh(t, rule)
		await(false)
		backend.Sh(t, "nft delete table ip probes")
		await(true)
	}
	return time.Since(began) / flaps
}
