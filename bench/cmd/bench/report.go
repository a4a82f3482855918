package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A series is one figure of one contender, with a value for each round.
type series struct {
	measure, contender, unit string
	values                   []float64
}

func (s *series) add(value float64) {
	s.values = append(s.values, value)
	fmt.Fprintf(os.Stderr, "  %s, %s: %s %s\n", s.measure, s.contender, figure(value), s.unit)
}

// A goal judges a median.
type goal struct {
	text string
	met  func(float64) bool
}

func atLeast(n float64) goal {
	return goal{fmt.Sprint(">= ", n), func(v float64) bool { return v >= n }}
}

func atMost(n float64) goal {
	return goal{fmt.Sprint("<= ", n), func(v float64) bool { return v <= n }}
}

var (
	ahead    = goal{"> 1", func(v float64) bool { return v > 1 }}
	reported = goal{}
)

// verdict is empty for a figure that is only reported.
func (g goal) verdict(value float64) string {
	switch {
	case g.met == nil:
		return ""
	case g.met(value):
		return g.text + ", met"
	}
	return g.text + ", MISSED"
}

// A report is every series, in the order of its rows.
type report struct {
	all     []*series
	goals   map[*series]goal
	charted []*series
}

func (r *report) series(measure, contender, unit string) *series {
	s := &series{measure: measure, contender: contender, unit: unit}
	r.all = append(r.all, s)
	return s
}

func (r *report) expect(s *series, g goal) {
	if r.goals == nil {
		r.goals = make(map[*series]goal)
	}
	r.goals[s] = g
}

// ratio adds a over b, round by round, after the last series of that measure.
func (r *report) ratio(name string, a, b *series, g goal) {
	s := &series{measure: a.measure, contender: name, unit: "x"}
	for i := range a.values {
		s.values = append(s.values, a.values[i]/b.values[i])
	}
	at := len(r.all)
	for r.all[at-1].measure != s.measure {
		at--
	}
	r.all = slices.Insert(r.all, at, s)
	r.expect(s, g)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func figure(v float64) string {
	if v >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}

func (r *report) print(w io.Writer) error {
	lines := []string{"", "MEASURE\tOF\tMEDIAN\tLEAST - MOST\tTARGET"}
	previous := ""
	for _, s := range r.all {
		if len(s.values) == 0 {
			continue
		}
		measure := s.measure
		if measure == previous {
			measure = ""
		}
		previous = s.measure
		middle := median(s.values)
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s %s\t%s - %s\t%s",
			measure, s.contender, figure(middle), s.unit,
			figure(slices.Min(s.values)), figure(slices.Max(s.values)), r.goals[s].verdict(middle)))
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(lines, "\n")); err != nil {
		return err
	}
	return table.Flush()
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
