package main

import (
	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/config"
)

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "reload", Short: "Have the running appliance apply its file",
		Long: "Have the running appliance apply its file, as SIGHUP does, and fail with the reason if it cannot.",
		Args: arguments(0), Example: "  sudo weir reload",
	}
	path := cmd.Flags().StringP("config", "c", "", "the appliance's `file`, for its stateDir")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		file := new(config.File)
		if *path != "" {
			if file, err = config.Load(*path); err != nil {
				return err
			}
		}
		status, err := admin.Reload(cmd.Context(), folders(cmd).Choose(file.StateDir))
		if err == nil {
			cmd.Printf("Applied %s.\n", status.Config.File)
		}
		return err
	}
	return cmd
}
