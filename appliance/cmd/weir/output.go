package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/keys"
	"github.com/weir-lb/weir/appliance/internal/rates"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/fastpath"
)

// A view is what a command prints, as a table or as JSON.
type view interface {
	admin.Status | []ctrl.VIPStatus | []backendRow | []ctrl.PeerStatus |
		[]fastpath.Entry | ctrl.Explanation | rates.Rates | []fastpath.Finding | *keys.Schema
}

// A layout writes a view as rows.
type layout[V view] func(*table, V)

// viewCommand returns a command without arguments that reads a view from the running appliance.
func viewCommand[V view](
	use, short string, read func(context.Context, admin.Client) (V, error), rows layout[V],
) *cobra.Command {
	cmd := &cobra.Command{
		Use:     use,
		Short:   short,
		Example: fmt.Sprintf("  sudo weir %s\n  sudo weir %[1]s -o json", use),
		Args:    arguments(0),
	}
	return withView(cmd, rows, func([]string) (V, error) { return read(cmd.Context(), client(cmd)) })
}

// withView has cmd print what read makes of its arguments.
func withView[V view](cmd *cobra.Command, rows layout[V], read func([]string) (V, error)) *cobra.Command {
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

func show[V view](cmd *cobra.Command, format string, t *table, rows layout[V], v V) error {
	if format == jsonFormat {
		return printJSON(cmd, v)
	}
	rows(t, v)
	return t.print(cmd.OutOrStdout())
}

func printJSON[V view](cmd *cobra.Command, v V) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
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
	usage := fmt.Sprintf("the `format`: %s, the default, or %s", usual, other)
	cmd.Flags().FuncP(name, letter, usage, func(text string) error {
		chosen = strings.ToLower(text)
		if chosen != usual && chosen != other {
			return fmt.Errorf("it is not %s or %s", usual, other)
		}
		return nil
	})
	complete := cobra.FixedCompletions([]string{usual, other}, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc(name, complete) // fails only for a flag that does not exist
	return &chosen
}

// warn tells of something that does not make the command fail.
func warn(cmd *cobra.Command, message string) {
	cmd.PrintErrln("Warning:", strings.Map(printable, message))
}
