package main

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/decap"
)

func decapCommand() *cobra.Command {
	var (
		o      decap.Options
		format *string
	)
	cmd := &cobra.Command{
		Use:   "decap --sources RANGES --vips RANGES",
		Short: "On a backend, end the tunnels of dsr-ipip and dsr-gre",
		Long: `On a backend that has no tunnel device, take the outer headers off the packets of dsr-ipip and
dsr-gre, until SIGINT or SIGTERM. Other tunnels reach the kernel untouched. The backend must still accept the VIP.

A range is an address, a prefix or FIRST-LAST. Separate several with commas, or repeat the flag.`,
		Example: "  sudo weir decap --sources 192.0.2.2,192.0.2.3 --vips 203.0.113.0/24",
		Args:    arguments(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP)
			return decap.Run(ctx, o, newLogger(cmd.ErrOrStderr(), *format))
		},
	}
	cmd.Flags().StringSliceVar(&o.Sources, "sources", nil,
		"the `ranges` from which tunnels are accepted: the appliances, or their tunnel.sources")
	cmd.Flags().StringSliceVar(&o.VIPs, "vips", nil, "the `ranges` for which the packets inside may be")
	cmd.Flags().StringSliceVar(&o.Interfaces, "interface", nil,
		"the `names` of the interfaces on which they arrive; by default, those of the routes to the sources")
	format = logFormatFlag(cmd)
	return cmd
}
