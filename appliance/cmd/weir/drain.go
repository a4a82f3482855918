package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl"
)

func drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "drain", Short: "Take the appliance out of service, until 'weir undrain'", Args: arguments(0),
		Long: "Asks BGP peers to prefer other routes, and withdraws all routes after bgp.drainDelay. What still arrives is forwarded.",
	}
	force := cmd.Flags().Bool("force", false, "even if no other appliance of the cluster is ready")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := admin.Drain(cmd.Context(), stateDir(cmd), admin.DrainRequest{Drained: true, Force: *force})
		for err == nil && s.Drain == ctrl.Departing {
			time.Sleep(200 * time.Millisecond)
			s, err = admin.ReadStatus(cmd.Context(), stateDir(cmd))
		}
		outcome := "is drained: its routes are withdrawn, and it forwards what still arrives"
		switch {
		case err != nil:
			return err
		case s.Drain == ctrl.InService:
			return fmt.Errorf("%s was put back in service meanwhile", s.Name)
		case len(s.Peers) == 0:
			outcome = "is drained, and no longer ready. It has no BGP peer, so its traffic goes on arriving"
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s %s.\n", s.Name, outcome)
		return err
	}
	return cmd
}

func undrainCommand() *cobra.Command {
	return &cobra.Command{
		Use: "undrain", Short: "Put the appliance back in service", Args: arguments(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := admin.Drain(cmd.Context(), stateDir(cmd), admin.DrainRequest{})
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), s.Name, "is in service.")
			}
			return err
		},
	}
}
