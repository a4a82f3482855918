package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/config"
	"github.com/weir-lb/weir/appliance/internal/daemon"
)

func runCommand() *cobra.Command {
	var (
		o      daemon.Options
		format *string
	)
	cmd := &cobra.Command{
		Use:     "run --config FILE",
		Short:   "Run the appliance",
		Long:    "Run the appliance. SIGHUP reloads the file. SIGINT and SIGTERM withdraw the VIPs and stop.",
		Example: "  sudo weir run --config weir.yaml",
		Args:    arguments(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			reload := make(chan os.Signal, 1)
			signal.Notify(reload, syscall.SIGHUP)
			signal.Ignore(syscall.SIGPIPE) // losing the log's reader is no reason to stop forwarding
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			context.AfterFunc(ctx, stop) // a second signal kills
			log := newLogQueue(cmd.ErrOrStderr(), *format)
			defer log.flush()

			o.Folders = folders(cmd)
			o.Version, o.Reload, o.Log = buildVersion(), reload, newLogger(log, *format)
			err := daemon.Run(ctx, o)
			if err != nil && *format == jsonFormat {
				o.Log.Error("stopped", "error", err)
				return errLogged
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&o.ConfigPath, "config", "c", "", "the configuration `file`")
	cmd.Flags().StringVar(&o.Name, "name", "", "the appliance's `name`, in place of the file's")
	cmd.Flags().BoolVar(&o.Persist, "persist", false, "keep the programs and the flows while the process is down, as persist: true does")
	format = logFormatFlag(cmd)
	_ = cmd.MarkFlagRequired("config") // fails only for a flag that does not exist
	return cmd
}

func folders(cmd *cobra.Command) (f daemon.Folders) {
	stateDir := cmd.Flag(stateDirFlag)
	if f.DefaultStateDir = stateDir.DefValue; stateDir.Changed || os.Getenv(stateDirVariable) != "" {
		f.StateDir = stateDir.Value.String()
	}
	return f
}

func validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "validate FILE",
		Short:   "Check a configuration file, without touching the machine",
		Args:    arguments(1),
		Example: "  weir validate /etc/weir/weir.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := config.Load(args[0])
			if err != nil {
				return err
			}
			backends := 0
			for _, vip := range file.Model.VIPs {
				backends += len(vip.Backends)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s, %s\n", args[0], plural(len(file.Model.VIPs), "VIP"), plural(backends, "backend"))
			return err
		},
	}
}
