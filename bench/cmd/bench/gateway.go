package main

import (
	"fmt"
	"strconv"

	"github.com/weir-lb/weir/bench/lab"
)

// limits has TCP run into a policer, from the client and from the server.
func (b *bench) limits(t lab.T) {
	var trials []trial
	for _, megabits := range []float64{20, 500} {
		keys := fmt.Sprintf("%s, bandwidth: {ingress: %v, egress: %[2]v}", unprobed, megabits)
		l := newLine(t, b.weirAs("Weir", "", keys), false)
		l.serve(t, "iperf3", "--server", "--port", strconv.Itoa(serverPort))
		for _, way := range [][]string{{"ingress"}, {"egress", "--reverse"}} {
			for _, streams := range []string{"1", "8"} {
				measure := fmt.Sprintf("TCP to a limit of %v Mbit/s", megabits)
				s := b.report.series(measure, way[0]+", streams: "+streams, "x")
				b.report.expect(s, goal{"within 15%", func(v float64) bool { return v >= 0.85 && v <= 1.15 }})
				trials = append(trials, func() {
					rate := l.iperf(t, append(way[1:], "--parallel", streams, "--time", "4", "--omit", "1")...)
					s.add(rate / 1e6 / megabits)
				})
			}
		}
	}
	interleave((b.rounds+1)/2, trials)
}

// firewall times the engine alone, since on veth the kernel's share would hide the rules.
func (b *bench) firewall(t lab.T) {
	host := lab.NewHost(t, "engine")
	for _, c := range []struct {
		name, measure string
		goal          goal
	}{
		{"open", "established flows", atMost(1.05)},
		{"list", "new flows, a list of sources", atMost(2)},
		{"mixed", "new flows, sources with ports", atMost(2)},
	} {
		var (
			trials []trial
			times  []*series
		)
		for _, rules := range []int{10_000, 10} {
			s := b.report.series("Firewall, "+c.measure, fmt.Sprint(rules, " rules"), "ns")
			times = append(times, s)
			trials = append(trials, func() {
				s.add(find(t, b.runEngine(t, host, fmt.Sprintf("Firewall/^%s-%d$", c.name, rules)), nsPerPacket))
			})
		}
		interleave(b.rounds, trials)
		b.report.ratio("many / few", times[0], times[1], c.goal)
	}
}

// egress takes the job's VIP for a host outside.
func (b *bench) egress(t lab.T) {
	weir := contender{"Weir", func(t lab.T, j job) tasks {
		const keys = "elasticIPs: [{address: %s, egress: {sourceCIDRs: [198.18.0.0/15]}}]"
		return b.startWeir(t, j, fmt.Sprintf(keys, lab.OnLAN(100).V4))
	}}
	masquerade := contender{"nftables masquerade", func(t lab.T, j job) tasks { return translate(t, j, "") }}
	entrants := under(load{vip: vips.V4, flows: 1 << 10}, weir, masquerade)
	rates, _ := b.compare(t, "egress, 1k flows", turns*b.rounds, entrants)
	b.report.ratio("Weir / nftables", rates[0], rates[1], reported)
}
