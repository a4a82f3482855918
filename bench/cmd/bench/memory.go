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
	bytes = anonymousMemory(t, pid)

	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	lab.Check(t, err)
	maps := make(map[float64]float64) // several descriptors may name one
	for _, path := range descriptors {
		if info, _ := os.ReadFile(path); strings.Contains(string(info), "map_type:") {
			id := find(t, string(info), `map_id:\s+(\d+)`)
			maps[id] = find(t, string(info), `memlock:\s+(\d+)`)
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
	b.report.expect(each, atMost(256))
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
	b.memoryOfManyQueues(t)
}

// memoryOfManyQueues also counts what the kernel keeps for each socket, which no figure of the process shows.
func (b *bench) memoryOfManyQueues(t lab.T) {
	const queues = 64
	l := lab.New(t, lab.Options{Backends: 1, Queues: queues})
	config := fmt.Sprintf("{interface: eth0, vips: [{address: %s, port: %d, backends: [{address: %s}]}]}",
		l.VIP.V4, lab.EchoPort, l.Backends[0].V4)
	var trials []trial
	for _, workers := range []int{1, 4, queues} {
		// Zero-copy has the same chunks as this larger MTU, and no veth has zero-copy.
		for _, mtu := range []int{1500, 3000} {
			name := fmt.Sprintf("Memory with the kernel's, %d queues, workers: %d, MTU %d", queues, workers, mtu)
			total := b.report.series(name, "Weir", "MiB")
			b.report.expect(total, atMost(512))
			trials = append(trials, func() {
				// Each queue that can send gets a worker, however few CPUs there are.
				l.Balancer.Sh(t, fmt.Sprint("ip link set eth0 mtu ", mtu), fmt.Sprint("ethtool -L eth0 tx ", workers))
				before := settledKernelMemory(t)
				w := l.Balancer.NewWeir(t, b.weir, config).Start(t)
				lab.Check(t, lab.Equal("workers", len(w.Status(t).Workers), workers))
				total.add((anonymousMemory(t, w.PID()) + kernelMemory(t) - before) / (1 << 20))
				w.Stop(t)
			})
		}
	}
	interleave(1, trials)
}

// kernelMemory includes BPF maps. It is the whole machine's, so only its change means anything.
func kernelMemory(t lab.T) (bytes float64) {
	info, err := os.ReadFile("/proc/meminfo")
	lab.Check(t, err)
	for _, field := range []string{"VmallocUsed", "SUnreclaim", "PageTables", "Percpu"} {
		bytes += 1024 * find(t, string(info), field+`:\s+(\d+) kB`)
	}
	return bytes
}

// settledKernelMemory waits until the kernel has freed what the last process left.
func settledKernelMemory(t lab.T) float64 {
	last := kernelMemory(t)
	for {
		time.Sleep(time.Second)
		now := kernelMemory(t)
		if last-now < 1<<20 {
			return now
		}
		last = now
	}
}

func anonymousMemory(t lab.T, pid int) (bytes float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	lab.Check(t, err)
	return 1024 * find(t, string(status), `RssAnon:\s+(\d+) kB`)
}

// peakMemory is the most that a process has had resident, in MiB. That includes the BPF arrays that it maps.
func peakMemory(t lab.T, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	lab.Check(t, err)
	return find(t, string(status), `VmHWM:\s+(\d+) kB`) / 1024
}
