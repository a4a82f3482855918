package main

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"time"

	"github.com/weir-lb/weir/bench/internal/peers"
	"github.com/weir-lb/weir/bench/lab"
)

// find returns the number that the first group of pattern matches in a program's output.
func find(t lab.T, output, pattern string) float64 {
	match := regexp.MustCompile(pattern).FindStringSubmatch(output)
	if match == nil {
		t.Fatalf("%q is missing from:\n%s", pattern, output)
	}
	n, err := strconv.ParseFloat(match[1], 64)
	lab.Check(t, err)
	return n
}

const (
	nsPerPacket = `([\d.]+) ns/packet`
	nsAtBest    = `([\d.]+) ns/best`
)

// engineArgs runs some of the engine's benchmarks. They are in a test program, since the engine is not exported.
func (b *bench) engineArgs(pattern string) []string {
	return []string{"-test.run=^$", "-test.bench=" + pattern, fmt.Sprint("-test.benchtime=", b.duration/2)}
}

// runEngine runs them on the forwarder's CPU.
func (b *bench) runEngine(t lab.T, host *lab.Host, pattern string) string {
	return b.runProgram(t, host, b.engine, pattern)
}

func (b *bench) runProgram(t lab.T, host *lab.Host, program, pattern string) string {
	pinned := []string{"--cpu-list", strconv.Itoa(forwarderCPU), program}
	return host.Run(t, "taskset", append(pinned, b.engineArgs(pattern)...)...)
}

func (b *bench) engineAlone(t lab.T) {
	host := lab.NewHost(t, "engine")
	var (
		trials      []trial
		allocations float64
	)
	engine := func(name, measure, unit string, g goal, convert func(ns float64) float64) *series {
		s := b.report.series(measure, "Weir", unit)
		b.report.expect(s, g)
		trials = append(trials, func() {
			output := b.runEngine(t, host, "Engine/^"+name+"$")
			s.add(convert(find(t, output, nsPerPacket)))
			allocations = max(allocations, find(t, output, `(\d+) allocs/op`))
		})
		return s
	}
	two := func(name, measure string) *series {
		s := b.report.series(measure, "Weir, two workers", "ns")
		trials = append(trials, func() {
			output := host.Run(t, b.engine, b.engineArgs("TwoWorkers/^"+name+"$")...)
			s.add(find(t, output, nsPerPacket))
		})
		return s
	}
	xdp := func(measure, name string, flows int) *series {
		s := b.report.series(measure, name, "ns")
		frame := datagram(t, 0, vips.V4, make(net.HardwareAddr, 6), make(net.HardwareAddr, 6))
		programs, err := peers.Load(flows)
		lab.Check(t, err)
		t.Cleanup(func() { _ = programs.Close() })
		lab.Check(t, programs.Chain(frame, flows))
		packets := int(b.duration / time.Microsecond)
		trials = append(trials, func() {
			onCPU(t, forwarderCPU, func() error {
				each, err := programs.TimeBalancer(frame, packets)
				s.add(float64(each))
				return err
			})
		})
		return s
	}
	nanoseconds := func(ns float64) float64 { return ns }
	millions := func(ns float64) float64 { return 1000 / ns }

	const few, many = "Engine alone, 1k flows", "Engine alone, 1M flows"
	weirFew := engine("1k", few, "ns", atMost(20), nanoseconds)
	twoFew := two("1k", few)
	xdpOne := xdp(few, "XDP balancer, one flow", 1)
	xdpFew := xdp(few, "XDP balancer", 1<<10)
	weirMany := engine("1M", many, "ns", atMost(45), nanoseconds)
	twoMany := two("1M", many)
	xdpMany := xdp(many, "XDP balancer", 1<<20)
	engine("ipv6-1k", "Engine alone, IPv6, 1k flows", "ns", reported, nanoseconds)
	engine("ipv6-1M", "Engine alone, IPv6, 1M flows", "ns", reported, nanoseconds)
	engine("new", "Engine alone, new flows", "M/s", atLeast(5), millions)
	engine("flood", "Engine alone, new flows that each evict one", "M/s", reported, millions)
	engine("cookies", "Engine alone, SYN cookies", "M/s", atLeast(10), millions)
	engine("refused", "Engine alone, refused SYNs", "M/s", atLeast(20), millions)

	interleave(b.rounds, trials)
	b.report.ratio("speed over XDP on one flow", xdpOne, weirFew, reported)
	b.report.ratio("speed over XDP", xdpFew, weirFew, atLeast(3))
	b.report.ratio("speed over XDP", xdpMany, weirMany, atLeast(3))
	b.report.ratio("speed of two over one", weirFew, twoFew, atLeast(1.8))
	b.report.ratio("speed of two over one", weirMany, twoMany, atLeast(1.8))
	s := b.report.series("Engine alone, allocations", "Weir", "a batch")
	s.add(allocations)
	b.report.expect(s, atMost(0))
}
