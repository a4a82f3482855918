package main

import (
	"fmt"

	"github.com/weir-lb/weir/bench/lab"
)

// modes measures small packets and the engine alone, in each mode and family.
func (b *bench) modes(t lab.T) {
	for i, vip := range vips.Both() {
		family := []string{"v4", "v6"}[i]
		host := lab.NewHost(t, "engine")
		contenders := []contender{nftables}
		var alone []trial
		for _, mode := range lab.Modes {
			contenders = append(contenders, b.weirAs(string(mode), "", fmt.Sprint(unprobed, ", mode: ", mode)))
			engine := b.report.series("The engine alone, IP"+family, string(mode), "ns")
			alone = append(alone, func() {
				engine.add(find(t, b.runEngine(t, host, fmt.Sprintf("Modes/^%s$/%s", mode, family)), nsPerPacket))
			})
		}
		interleave(b.rounds, alone)
		rates, _ := b.compare(t, "IP"+family, 3*b.rounds, under(load{vip: vip, flows: 1 << 10}, contenders...))
		for _, s := range rates[1:] {
			b.report.ratio(s.contender+" / nftables", s, rates[0], reported)
		}
	}
}
