package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/daemon"
	"github.com/weir-lb/weir/fastpath"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check the machine and the cluster's permissions, and say how to mend them", Args: arguments(0),
		Long: `Check the kernel, the privileges, each interface and the cluster's permissions, before a start or beside a running appliance.
It changes nothing, and fails if any check does. Without a flag, it reads the running appliance's file, or else ` + daemon.UsualFile + ".",
		Example: "  sudo weir doctor\n  sudo weir doctor --config weir.yaml\n  sudo weir doctor --interface eth0",
	}
	path := cmd.Flags().StringP("config", "c", "", "the configuration `file`")
	interfaces := cmd.Flags().StringSliceP("interface", "i", nil, "the `names` of the interfaces to check, while there is no file yet")
	cmd.MarkFlagsMutuallyExclusive("config", "interface")
	format := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		findings, err := daemon.Examine(cmd.Context(), folders(cmd), *path, *interfaces)
		if err == nil {
			err = show(cmd, *format, new(table), showFindings, findings)
		}
		if err == nil && slices.ContainsFunc(findings, func(f fastpath.Finding) bool { return f.Grade == fastpath.Broken }) {
			return errors.New("some checks have failed")
		}
		return err
	}
	return cmd
}

func showFindings(t *table, findings []fastpath.Finding) {
	for _, f := range findings {
		if t.row(string(f.Grade), f.Check, f.Message); f.Mend != "" {
			t.row("", "", "$ "+f.Mend)
		}
	}
}
