package console

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/weir-lb/weir/appliance/internal/rates"
)

// A graph fills a box of 100 by 100, which the page stretches.
type graph struct {
	Title, Top, Span string
	Lines            []line
}

type line struct{ Label, Now, Points string }

// graphs has only the packets and drops unless detailed.
func graphs(points []point, in, out string, detailed bool) []graph {
	type measure struct {
		label string
		index int
	}
	draw := func(title string, measures ...measure) graph {
		top, width := 1.0, time.Minute
		for _, p := range points {
			width = max(width, points[len(points)-1].time.Sub(p.time))
			for _, m := range measures {
				top = max(top, float64(p.values[m.index]))
			}
		}
		step := math.Pow(10, math.Floor(math.Log10(top)))
		top = math.Ceil(top/step) * step
		g := graph{Title: title, Top: rates.Short(top), Span: fmt.Sprintf("%.0f min ago", width.Minutes())}
		for _, m := range measures {
			var (
				path strings.Builder
				now  float64
			)
			for _, p := range points {
				now = float64(p.values[m.index])
				fmt.Fprintf(&path, "%.2f,%.1f ", 100-100*points[len(points)-1].time.Sub(p.time).Seconds()/width.Seconds(), 100-100*now/top)
			}
			g.Lines = append(g.Lines, line{m.label, rates.Short(now), path.String()})
		}
		return g
	}
	list := []graph{draw("Packets a second", measure{in, packetsIn}, measure{out, packetsOut})}
	if detailed {
		list = append(list, draw("Bits a second", measure{"in", bitsIn}, measure{"out", bitsOut}), draw("New flows a second", measure{"", newFlows}))
	}
	return append(list, draw("Drops a second", measure{"", drops}))
}
