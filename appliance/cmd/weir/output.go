package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/rates"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/fastpath"
)

// A view is what a command prints, as a table or as JSON.
type view interface {
	admin.Status | []ctrl.VIPStatus | []backendRow | []ctrl.PeerStatus | []fastpath.Entry | ctrl.Explanation | rates.Rates | []fastpath.Finding
}

// viewCommand reads a view from the running appliance.
func viewCommand[V view](use, short string, read func(context.Context, string) (V, error), rows func(*table, V)) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: arguments(0), Example: fmt.Sprintf("  sudo weir %s\n  sudo weir %[1]s -o json", use)}
	return withView(cmd, rows, func([]string) (V, error) { return read(cmd.Context(), stateDir(cmd)) })
}

// withView has cmd print what read makes of its arguments.
func withView[V view](cmd *cobra.Command, rows func(*table, V), read func([]string) (V, error)) *cobra.Command {
	format := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		v, err := read(args)
		if err != nil {
			return err
		}
		return show(cmd, *format, new(table), rows, v)
	}
	return cmd
}

func show[V view](cmd *cobra.Command, format string, t *table, rows func(*table, V), v V) error {
	if format == jsonFormat {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(v)
	}
	rows(t, v)
	return t.print(cmd.OutOrStdout())
}

const (
	tableFormat = "table"
	jsonFormat  = "json"
)

func formatFlag(cmd *cobra.Command) *string {
	return choiceFlag(cmd, "output", "o", tableFormat, jsonFormat)
}

// choiceFlag has the first of two formats as its default.
func choiceFlag(cmd *cobra.Command, name, letter, usual, other string) *string {
	chosen := usual
	cmd.Flags().FuncP(name, letter, fmt.Sprintf("the `format`: %s, the default, or %s", usual, other), func(text string) error {
		if chosen = strings.ToLower(text); chosen != usual && chosen != other {
			return fmt.Errorf("it is not %s or %s", usual, other)
		}
		return nil
	})
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions([]string{usual, other}, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return &chosen
}

// A table aligns its columns, anew after each empty row.
type table struct {
	text   strings.Builder
	height int // of the screen, unless zero
	rows   int
}

func (t *table) row(cells ...string) {
	if t.rows++; t.height != 0 && t.rows >= t.height {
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

// warn tells of something that does not make the command fail.
func warn(cmd *cobra.Command, message string) {
	cmd.PrintErrln("Warning:", strings.Map(printable, message))
}
