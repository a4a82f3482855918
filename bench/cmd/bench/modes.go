package main

import (
	"fmt"

	"github.com/weir-lb/weir/bench/lab"
)

// modes measures small packets and the engine alone, in each mode and family.
func (b *bench) modes(t lab.T) {
	for i, vip := range vips.Both() {
		family := []string{"v4", "v6"}[i]
		rate := func(measure string, c contender) (*series, trial) {
			s, l := b.report.series(measure, c.name, "Mpps"), newLoop(t, c, load{vip: vip, flows: 1 << 10})
			return s, func() {
				mpps, _ := l.measure(t, b.duration)
				s.add(mpps)
			}
		}
		peer, first := rate("Small UDP, IP"+family, nftables)
		host, trials, alone := lab.NewHost(t, "engine"), []trial{first}, []trial(nil)
		var rates []*series
		for _, mode := range lab.Modes {
			measure := fmt.Sprint(mode, ", IP", family)
			s, next := rate(measure, b.weirWith(fmt.Sprint("healthCheck: {type: none}, mode: ", mode)))
			engine := b.report.series(measure, "the engine alone", "ns")
			rates, trials, alone = append(rates, s), append(trials, next), append(alone, func() {
				engine.add(find(t, b.runEngine(t, host, fmt.Sprintf("Modes/^%s$/%s", mode, family)), `([\d.]+) ns/packet`))
			})
		}
		interleave(3*b.rounds, trials)
		interleave(b.rounds, alone)
		for _, s := range rates {
			b.report.ratio("Weir / nftables", s, peer, reported)
		}
	}
}
