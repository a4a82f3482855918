package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/daemon"
	"github.com/weir-lb/weir/appliance/internal/logqueue"
)

func runCommand() *cobra.Command {
	var (
		o       daemon.Options
		format  *string
		persist bool
	)
	cmd := &cobra.Command{
		Use:   "run --config FILE",
		Short: "Run the appliance",
		Long: `Run the appliance. SIGHUP reloads the file. SIGINT and SIGTERM withdraw the VIPs and stop.
After SIGTERM or a crash, the next process takes over the connections. SIGINT ends them, unless persist is set.`,
		Example: "  sudo weir run --config weir.yaml",
		Args:    arguments(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			reload := make(chan os.Signal, 1)
			signal.Notify(reload, syscall.SIGHUP)
			signal.Ignore(syscall.SIGPIPE) // losing the log's reader is no reason to stop forwarding
			ctx, stop := untilSignalled(cmd.Context())
			defer stop(nil)
			stderr := cmd.ErrOrStderr()
			queue := logqueue.New(stderr, newLogger(stderr, *format))
			defer queue.Close()

			o.StateDir = stateDirChoice(cmd)
			o.Version = buildVersion()
			o.Reload = reload
			o.Log = newLogger(queue, *format)
			if cmd.Flags().Changed("persist") {
				o.Persist = &persist
			}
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
	cmd.Flags().BoolVar(&persist, "persist", false,
		"insist on keeping the programs and the flows while the process is down, as persist: true does")
	format = logFormatFlag(cmd)
	_ = cmd.MarkFlagRequired("config") // fails only for a flag that does not exist
	return cmd
}

// untilSignalled returns a context that ends with SIGINT or SIGTERM. A second signal kills.
func untilSignalled(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, stop := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		defer signal.Stop(signals)
		select {
		case <-ctx.Done():
		case received := <-signals:
			if received == syscall.SIGINT {
				stop(daemon.ErrInterrupted)
			} else {
				stop(nil)
			}
		}
	}()
	return ctx, stop
}
