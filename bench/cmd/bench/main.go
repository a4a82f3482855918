// Command bench measures Weir beside its peers, in private network namespaces.
// It needs root and two CPUs, and should have the machine to itself.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

// Clients, servers and sinks share one CPU, and each contender has the other to itself.
const (
	loadCPU      = 0
	forwarderCPU = 1
)

type bench struct {
	weir, engine, chart string
	rounds              int
	duration            time.Duration
	report              report
}

func main() {
	if len(os.Args) == 3 && os.Args[1] == bareCommand {
		fmt.Fprintln(os.Stderr, bareLoop(os.Args[2]))
		os.Exit(1)
	}

	b := new(bench)
	flag.StringVar(&b.weir, "weir", "bin/weir", "the weir `program`")
	flag.StringVar(&b.engine, "engine", "bin/engine.test", "the test `program` of package fastpath")
	flag.StringVar(&b.chart, "chart", "deploy/helm/weir", "the chart's `folder`")
	flag.IntVar(&b.rounds, "rounds", 7, "how often each contender runs")
	flag.DurationVar(&b.duration, "time", 2*time.Second, "the length of one run")
	only := flag.String("only", "udp,express,overload,vips,engine,modes,http,bulk,limits,firewall,egress,timers,memory,cluster,bgp,takeover,restart,copy", "the `parts` to run")
	svg := flag.String("svg", "", "a `file` for the chart of the express part")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: bench [flags]\n       bench [flags] %s INTERFACE VIP MAC\n", remoteCommand)
		flag.PrintDefaults()
	}
	flag.Parse()

	parts := map[string]func(lab.T){
		"udp": b.udp, "express": b.express, "overload": b.overload, "vips": b.manyVIPs,
		"engine": b.engineAlone, "modes": b.modes, "http": b.http, "bulk": b.bulk, "timers": b.timers, "memory": b.memory, "cluster": b.cluster, "bgp": b.bgp,
		"takeover": b.takeover, "restart": b.restart, "copy": b.copy, "limits": b.limits, "firewall": b.firewall, "egress": b.egress,
	}
	names, args := strings.Split(*only, ","), flag.Args()
	if len(args) == 4 && args[0] == remoteCommand {
		parts[remoteCommand], names, args = func(t lab.T) { b.remote(t, flag.Args()[1:]) }, []string{remoteCommand}, nil
	}
	if runtime.NumCPU() < 2 || b.rounds < 1 || len(args) > 0 || slices.ContainsFunc(names, func(name string) bool { return parts[name] == nil }) {
		fmt.Fprintln(os.Stderr, "bench needs two CPUs, a round or more, and parts from the default list")
		flag.Usage()
		os.Exit(2)
	}
	ok := true
	for _, name := range names {
		ok = lab.Run(parts[name]) && ok
	}
	if *svg != "" {
		ok = lab.Run(func(t lab.T) { lab.Check(t, os.WriteFile(*svg, []byte(drawChart(b.report.charted)), 0o644)) }) && ok
	}
	if err := b.report.print(os.Stdout); err != nil || !ok {
		os.Exit(1)
	}
}

// A trial measures one contender once, and records what it finds.
type trial func()

// interleave runs all trials in each round, starting with another each time, so that drift favours none.
func interleave(rounds int, trials []trial) {
	for round := range rounds {
		fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, rounds)
		for i := range trials {
			trials[(i+round)%len(trials)]()
		}
	}
}
