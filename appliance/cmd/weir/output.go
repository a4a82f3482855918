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

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl"
)

// viewCommand reads something from the running appliance, and prints it as a table or as JSON.
func viewCommand[V admin.Status | []ctrl.VIPStatus | []backendRow | []ctrl.PeerStatus](
	use, short string, read func(context.Context, string) (V, error), show func(*table, V),
) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: arguments(0)}
	output := cmd.Flags().StringP("output", "o", "table", "the `format`: table or json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		format := strings.ToLower(*output)
		if format != "table" && format != "json" {
			return fmt.Errorf("--output: %q is not table or json", *output)
		}
		view, err := read(cmd.Context(), stateDir(cmd))
		if err != nil {
			return err
		}
		if format == "json" {
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(view)
		}
		t := new(table)
		show(t, view)
		return t.print(cmd.OutOrStdout())
	}
	return cmd
}

// A table aligns its columns, anew after each empty row.
type table struct {
	text strings.Builder
}

func (t *table) row(cells ...string) {
	t.text.WriteString(strings.TrimRight(strings.Join(cells, "\t"), "\t") + "\n")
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

// counts lists those that are not zero.
func counts(byName map[string]uint64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if byName[name] > 0 {
			parts = append(parts, name+"="+number(byName[name]))
		}
	}
	if len(parts) == 0 {
		return "-"
	}
	return strings.Join(parts, " ")
}
