package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/config"
)

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reload",
		Short:   "Have the running appliance apply its file",
		Long:    "Have the running appliance apply its file, as SIGHUP does, and fail with the reason if it cannot.",
		Args:    arguments(0),
		Example: "  sudo weir reload",
	}
	path := cmd.Flags().StringP("config", "c", "",
		"the appliance's `file`, for its stateDir if no appliance has the usual one")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// The usual folder comes first, since the edit may be what is wrong with the file.
		status, err := client(cmd).Reload(cmd.Context())
		if errors.Is(err, admin.ErrNotRunning) && *path != "" {
			status, err = reloadByFile(cmd, *path)
		}
		if err != nil {
			return err
		}
		for _, warning := range status.AllWarnings() {
			warn(cmd, warning)
		}
		cmd.Printf("Applied %s.\n", status.Config.File)
		return nil
	}
	return cmd
}

// reloadByFile reloads the appliance in the state folder that a file names.
func reloadByFile(cmd *cobra.Command, path string) (admin.Status, error) {
	file, err := config.Load(path)
	if err != nil {
		return admin.Status{}, err
	}
	return admin.Client{StateDir: stateDirChoice(cmd).Resolve(file.StateDir)}.Reload(cmd.Context())
}
