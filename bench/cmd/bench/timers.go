package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"golang.org/x/net/ipv4"

	"github.com/weir-lb/weir/bench/lab"
)

const (
	probeInterval = 20 * time.Millisecond
	longestPause  = probeInterval + probeInterval/10 // with its jitter
)

func (b *bench) timers(t lab.T) {
	inOwnLab(t, "the lateness of probes", b.lateProbes)
	inOwnLab(t, "the delay beside silent backends", b.silentBackends)
}

// lateProbes watches a probe arrive while a worker and the load each saturate a core.
// The figure is an upper bound, because the watcher competes for those cores too.
func (b *bench) lateProbes(t lab.T) {
	host := lab.NewHost(t, "load")
	probes := watchProbes(t, host) // first, so that the backends are healthy from the start
	weir := b.weirAs("Weir", "", fmt.Sprintf("healthCheck: {port: %d, interval: %v}", serverPort, probeInterval))
	l := newLoopFrom(t, host, weir, load{vip: vips.V4, flows: 1 << 10})
	var trials []trial
	for _, c := range []struct {
		name string
		run  func()
	}{
		{"idle", func() { time.Sleep(b.duration) }},
		{"both cores saturated", func() { l.run(t, b.duration) }},
	} {
		late := b.report.series("Latest probe of a run", c.name, "ms late")
		trials = append(trials, func() {
			probes.take()
			c.run()
			gaps := probes.take()
			if len(gaps) == 0 {
				t.Fatalf("no probe arrived")
			}
			late.add(milliseconds(max(slices.Max(gaps)-longestPause, 0)))
		})
	}
	interleave(b.rounds, trials)
}

// gaps collects the times between the probes of one backend.
type gaps struct {
	mu   sync.Mutex
	list []time.Duration
}

func (g *gaps) take() (list []time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	list = g.list
	g.list = nil
	return list
}

// watchProbes reads SYNs, since a listener never hears of a probe.
func watchProbes(t lab.T, h *lab.Host) *gaps {
	h.ListenStream(t, "tcp4", fmt.Sprint(":", serverPort))
	raw, err := ipv4.NewRawConn(h.ListenPacket(t, "ip4:tcp", "0.0.0.0"))
	lab.Check(t, err)

	g := new(gaps)
	go func() {
		last := make(map[string]time.Time)
		buffer := make([]byte, 2048)
		for {
			ip, segment, _, err := raw.ReadFrom(buffer)
			if err != nil {
				return
			}
			var tcp layers.TCP
			err = tcp.DecodeFromBytes(segment, gopacket.NilDecodeFeedback)
			if err != nil || !tcp.SYN || tcp.DstPort != serverPort {
				continue
			}
			backend := ip.Dst.String()
			now := time.Now()
			g.mu.Lock()
			if before, ok := last[backend]; ok {
				g.list = append(g.list, now.Sub(before))
			}
			g.mu.Unlock()
			last[backend] = now
		}
	}()
	return g
}
