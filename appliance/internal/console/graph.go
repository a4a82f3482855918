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

// A series is a measure with its label in one graph.
type series struct {
	label   string
	measure measure
}

// graphs labels the two directions of packets as given. Unless detailed, it draws only packets and drops.
func graphs(points []point, in, out string, detailed bool) []graph {
	list := []graph{draw(points, "Packets a second", series{in, packetsIn}, series{out, packetsOut})}
	if detailed {
		list = append(list,
			draw(points, "Bits a second", series{"in", bitsIn}, series{"out", bitsOut}),
			draw(points, "New flows a second", series{"", newFlows}))
	}
	return append(list, draw(points, "Drops a second", series{"", drops}))
}

func draw(points []point, title string, all ...series) graph {
	age := func(p point) time.Duration { return points[len(points)-1].time.Sub(p.time) }
	top := 1.0
	width := time.Minute
	for _, p := range points {
		width = max(width, age(p))
		for _, s := range all {
			top = max(top, float64(p.values[s.measure]))
		}
	}
	top = roundUp(top)

	g := graph{Title: title, Top: rates.Short(top), Span: fmt.Sprintf("%.0f min ago", width.Minutes())}
	for _, s := range all {
		var path strings.Builder
		var value float64
		for _, p := range points {
			value = float64(p.values[s.measure])
			x := 100 - 100*age(p).Seconds()/width.Seconds()
			y := 100 - 100*value/top
			fmt.Fprintf(&path, "%.2f,%.1f ", x, y)
		}
		g.Lines = append(g.Lines, line{Label: s.label, Now: rates.Short(value), Points: path.String()})
	}
	return g
}

// roundUp keeps one significant digit.
func roundUp(n float64) float64 {
	step := math.Pow(10, math.Floor(math.Log10(n)))
	return math.Ceil(n/step) * step
}
