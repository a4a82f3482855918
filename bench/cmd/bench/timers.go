package main

import (
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

const (
	probeInterval = 20 * time.Millisecond
	longestPause  = probeInterval + probeInterval/10 // with its jitter
)

// timers watches a probe arrive while a worker and the load each saturate a core.
// The figure is an upper bound, because the watcher competes for those cores too.
func (b *bench) timers(t lab.T) {
	l := newLoop(t, b.weirAs("Weir", "", fmt.Sprintf("healthCheck: {port: %d, interval: %v}", serverPort, probeInterval)), load{vip: vips.V4, flows: 1 << 10})
	probes := watchProbes(t, l.host)
	time.Sleep(10 * probeInterval) // until the backends are healthy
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
			late.add(float64(max(slices.Max(gaps)-longestPause, 0)) / float64(time.Millisecond))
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
	list, g.list = g.list, nil
	return list
}

func watchProbes(t lab.T, h *lab.Host) *gaps {
	var listener net.Listener
	lab.Check(t, h.Do(func() (err error) { listener, err = net.Listen("tcp4", fmt.Sprint(":", serverPort)); return err }))
	t.Cleanup(func() { _ = listener.Close() })

	g := new(gaps)
	go func() {
		last := make(map[string]time.Time)
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			backend, now := conn.LocalAddr().String(), time.Now()
			g.mu.Lock()
			if before, ok := last[backend]; ok {
				g.list = append(g.list, now.Sub(before))
			}
			g.mu.Unlock()
			last[backend] = now
			_ = conn.Close()
		}
	}()
	return g
}
