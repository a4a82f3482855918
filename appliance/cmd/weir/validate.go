package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/config"
	"github.com/weir-lb/weir/ctrl"
)

func validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate FILE",
		Short: "Check a configuration file, without touching the machine",
		Long: "Check a configuration file. " +
			"Where this machine has its interfaces, also say what an appliance would warn of here.",
		Args:    arguments(1),
		Example: "  weir validate /etc/weir/weir.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := config.Load(args[0])
			if err != nil {
				return err
			}
			warnings, err := ctrl.Preflight(file.Model, file.Fastpath.Interfaces)
			if err != nil {
				warnings = []string{err.Error() + ", so the file is not checked against its network"}
			}
			for _, warning := range warnings {
				warn(cmd, warning)
			}

			backends := 0
			for _, vip := range file.Model.VIPs {
				backends += len(vip.Backends)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s, %s\n",
				args[0], plural(len(file.Model.VIPs), "VIP"), plural(backends, "backend"))
			return err
		},
	}
}
