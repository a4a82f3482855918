package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

// footprint is a process's own memory and that of its BPF maps, whose pages exist whether it has touched them or not.
func footprint(t lab.T, pid int) (bytes float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	lab.Check(t, err)
	bytes = 1024 * find(t, string(status), `RssAnon:\s+(\d+) kB`)

	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	lab.Check(t, err)
	maps := make(map[float64]float64) // several descriptors may name one
	for _, path := range descriptors {
		if info, _ := os.ReadFile(path); strings.Contains(string(info), "map_type:") {
			maps[find(t, string(info), `map_id:\s+(\d+)`)] = find(t, string(info), `memlock:\s+(\d+)`)
		}
	}
	for _, size := range maps {
		bytes += size
	}
	return bytes
}

func (b *bench) memory(t lab.T) {
	const usual, large = 1 << 18, 1 << 22
	l := lab.New(t, lab.Options{Backends: 1})
	start := func(flows int) *lab.Weir {
		return l.Balancer.NewWeir(t, b.weir, fmt.Sprintf(
			"{interface: eth0, maxFlows: %d, vips: [{address: %s, port: %d, backends: [{address: %s}]}]}",
			flows, l.VIP.V4, lab.EchoPort, l.Backends[0].V4)).Start(t)
	}

	each := b.report.series("Memory for each flow of maxFlows", "Weir", "bytes")
	whole := b.report.series("Memory in all, default maxFlows, one queue", "Weir", "MiB")
	idle := b.report.series("CPU when idle", "Weir", "% of a core")
	b.report.expect(each, atMost(320))
	interleave(b.rounds, []trial{func() {
		w := start(large)
		most := footprint(t, w.PID())
		w.Stop(t)

		w = start(usual)
		cpu := tasks{w.PID()}.cpuTime(t)
		time.Sleep(2 * b.duration)
		idle.add(100 * float64(tasks{w.PID()}.cpuTime(t)-cpu) / float64(2*b.duration))
		least := footprint(t, w.PID())
		w.Stop(t)

		each.add((most - least) / (large - usual))
		whole.add(least / (1 << 20))
	}})
}
