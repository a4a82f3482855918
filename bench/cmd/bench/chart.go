package main

import (
	"fmt"
	"html"
	"strings"
)

// drawChart returns an SVG with a bar for the median of each series, under its measure. All have one unit.
func drawChart(list []*series) string {
	const line, left, longest = 22, 150, 420
	most := 0.0
	for _, s := range list {
		most = max(most, median(s.values))
	}
	var body strings.Builder
	y, measure := 0, ""
	for _, s := range list {
		if s.measure != measure {
			y, measure = y+line*3/2, s.measure
			fmt.Fprintf(&body, "<text x='10' y='%d' font-weight='bold'>%s</text>\n", y, html.EscapeString(measure))
		}
		y += line
		colour, width := "#9aa5b1", int(longest*median(s.values)/most)
		if strings.HasPrefix(s.contender, "Weir") {
			colour = "#1f6fb2"
		}
		fmt.Fprintf(&body, "<text x='10' y='%d'>%s</text><rect x='%d' y='%d' width='%d' height='16' fill='%s'/><text x='%d' y='%[1]d'>%[8]s %[9]s</text>\n",
			y, html.EscapeString(s.contender), left, y-13, width, colour, left+width+6, figure(median(s.values)), s.unit)
	}
	return fmt.Sprintf("<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='13'>\n<rect width='100%%' height='100%%' fill='white'/>\n%s</svg>\n",
		left+longest+80, y+line, body.String())
}
