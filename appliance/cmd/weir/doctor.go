package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/config"
	"github.com/weir-lb/weir/appliance/internal/doctor"
	"github.com/weir-lb/weir/fastpath"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the machine and the cluster's permissions, and say how to fix what is wrong",
		Args:  arguments(0),
		Long: `Check the kernel, the privileges, each interface and the cluster's permissions, before a start or beside a running appliance.
It changes nothing, and fails if any check does. Without a flag, it reads the running appliance's file, or else ` +
			config.DefaultPath + ".",
		Example: "  sudo weir doctor\n  sudo weir doctor --config weir.yaml\n  sudo weir doctor --interface eth0",
	}
	path := cmd.Flags().StringP("config", "c", "", "the configuration `file`")
	interfaces := cmd.Flags().StringSliceP("interface", "i", nil,
		"the `names` of the interfaces to check, while there is no file yet")
	cmd.MarkFlagsMutuallyExclusive("config", "interface")
	format := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		findings, err := diagnose(cmd, *path, *interfaces)
		if err != nil {
			return err
		}
		if err := show(cmd, *format, new(table), showFindings, findings); err != nil {
			return err
		}
		if slices.ContainsFunc(findings, func(f fastpath.Finding) bool { return f.Grade == fastpath.Failed }) {
			return errors.New("some checks have failed")
		}
		return nil
	}
	return cmd
}

func diagnose(cmd *cobra.Command, path string, interfaces []string) ([]fastpath.Finding, error) {
	if len(interfaces) > 0 {
		return doctor.CheckInterfaces(cmd.Context(), stateDirChoice(cmd), interfaces)
	}
	return doctor.CheckFile(cmd.Context(), stateDirChoice(cmd), path)
}

func showFindings(t *table, findings []fastpath.Finding) {
	for _, f := range findings {
		t.row(string(f.Grade), f.Check, f.Message)
		if f.Fix != "" {
			t.row("", "", "$ "+f.Fix)
		}
	}
}
