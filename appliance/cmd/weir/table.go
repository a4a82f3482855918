package main

import (
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// A table aligns its columns, anew after each empty row.
type table struct {
	text   strings.Builder
	height int // of the screen, unless zero
	rows   int
}

func (t *table) row(cells ...string) {
	t.rows++
	if t.height != 0 && t.rows >= t.height {
		return
	}
	for i, cell := range cells {
		cells[i] = strings.Map(printable, cell)
	}
	t.text.WriteString(strings.TrimRight(strings.Join(cells, "\t"), "\t") + "\n")
}

// printable keeps what peers and servers have said from moving the cursor.
func printable(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}

func (t *table) print(w io.Writer) error {
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(aligned, t.text.String()); err != nil {
		return err
	}
	return aligned.Flush()
}

func number[N int | uint64](n N) string { return strconv.FormatUint(uint64(n), 10) }

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func counts(byName map[string]uint64) string { return listed(byName, number) }

// listed leaves out those that are zero.
func listed[N uint64 | float64](byName map[string]N, write func(N) string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if byName[name] > 0 {
			parts = append(parts, name+"="+write(byName[name]))
		}
	}
	if len(parts) == 0 {
		return "-"
	}
	return strings.Join(parts, " ")
}
