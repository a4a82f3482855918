package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl"
)

const (
	drainPoll = 250 * time.Millisecond
	// Peers that are connected get this long to confirm a backend's drain.
	peerPatience = 2 * time.Second
	peerPoll     = 10 * time.Millisecond
)

// drainRequest reads the optional argument.
func drainRequest(cmd *cobra.Command, args []string, drained bool) (r admin.DrainRequest, err error) {
	if r.Drained = drained; len(args) > 1 {
		return r, fmt.Errorf("usage: %s", cmd.UseLine())
	}
	if len(args) == 1 {
		if err := r.Backend.UnmarshalText([]byte(args[0])); err != nil {
			return r, fmt.Errorf("%q %w", args[0], err)
		}
	}
	return r, nil
}

func drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "drain [BACKEND]", Short: "Take a backend, or the whole appliance, out of service until 'weir undrain'",
		Long: `A backend, given as an address with or without a port, keeps its flows and gets no new ones,
here and on all peers of flow sync.

Without one, the appliance gives up its VRRP roles, asks BGP peers to prefer other
routes, and withdraws its own after bgp.drainDelay. What still arrives is forwarded.`,
		Example: "  sudo weir drain 192.0.2.11 --wait\n  sudo weir drain", ValidArgsFunction: completeBackends,
	}
	force := cmd.Flags().Bool("force", false, "drain the appliance even if it is the last that serves")
	wait := cmd.Flags().Bool("wait", false, "show a backend's open flows until none is left")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request, err := drainRequest(cmd, args, true)
		if err != nil {
			return err
		}
		request.Force = *force
		s, err := orderDrain(cmd, request)
		if err != nil {
			return err
		}
		if len(args) == 0 {
			return followAppliance(cmd, s)
		}
		return followBackend(cmd, request.Backend, *wait)
	}
	return cmd
}

// orderDrain has the appliance take up a request, and says where that does not hold.
func orderDrain(cmd *cobra.Command, request admin.DrainRequest) (admin.Status, error) {
	s, err := admin.Drain(cmd.Context(), stateDir(cmd), request)
	if s.DrainUnsaved != "" {
		warn(cmd, s.DrainUnsaved)
	}
	if err != nil || request.Backend == (admin.Backend{}) {
		return s, err
	}
	if s.FlowSync == nil && len(s.Groups) > 0 {
		warn(cmd, "without flowSync, this holds on "+s.Name+" alone; repeat it on the others")
	}

	awaited := func(p ctrl.SyncPeerStatus) bool { return p.DrainsDiffer && p.State == ctrl.SyncCurrent }
	for end := time.Now().Add(peerPatience); slices.ContainsFunc(s.SyncPeers(), awaited) && time.Now().Before(end); {
		time.Sleep(peerPoll)
		s, err = admin.ReadStatus(cmd.Context(), stateDir(cmd))
		if err != nil {
			return s, err
		}
	}
	for _, p := range s.SyncPeers() {
		if awaited(p) {
			warn(cmd, fmt.Sprintf("%s does not confirm this; if its Weir is older, repeat it there", p.Address.Addr()))
		} else if p.DrainsDiffer {
			warn(cmd, fmt.Sprintf("%s is out of reach, and will hear of this when it is back", p.Address.Addr()))
		}
	}
	return s, nil
}

func followAppliance(cmd *cobra.Command, s admin.Status) (err error) {
	for err == nil && s.Drain == ctrl.Departing {
		time.Sleep(drainPoll)
		s, err = admin.ReadStatus(cmd.Context(), stateDir(cmd))
	}
	switch {
	case err != nil:
		return err
	case s.Drain == ctrl.InService:
		return fmt.Errorf("%s was put back in service meanwhile", s.Name)
	case len(s.Peers) == 0 && len(s.Groups) > 0:
		cmd.Println(s.Name, "is drained: it has given up its VRRP roles, and forwards what still arrives.")
	case len(s.Peers) == 0:
		cmd.Println(s.Name, "is drained, and no longer ready. It has no BGP peer or VRRP group, so its traffic goes on arriving.")
	default:
		cmd.Println(s.Name, "is drained: its routes are withdrawn, and it forwards what still arrives.")
	}
	return nil
}

func followBackend(cmd *cobra.Command, backend admin.Backend, wait bool) error {
	for last := -1; ; time.Sleep(drainPoll) {
		vips, err := admin.ReadVIPs(cmd.Context(), stateDir(cmd))
		if err != nil {
			return err
		}
		open := 0
		for _, use := range backend.Uses(vips) {
			if open += int(use.Flows); last < 0 && use.VIP.Healthy == 0 {
				cmd.Println(use.VIP.Key(), "has no healthy backend left.")
			}
		}
		if open != last {
			cmd.Printf("%s is drained, with %s open.\n", backend, plural(open, "flow"))
		}
		if last = open; open == 0 || !wait {
			return nil
		}
		if s, err := admin.ReadStatus(cmd.Context(), stateDir(cmd)); err == nil && !s.Drains(backend) {
			return errors.New("it was put back in service meanwhile")
		}
	}
}

func undrainCommand() *cobra.Command {
	return &cobra.Command{
		Use: "undrain [BACKEND]", Short: "Put a backend, or the appliance, back in service",
		Example: "  sudo weir undrain 192.0.2.11\n  sudo weir undrain", ValidArgsFunction: completeBackends,
		RunE: func(cmd *cobra.Command, args []string) error {
			request, err := drainRequest(cmd, args, false)
			if err != nil {
				return err
			}
			s, err := orderDrain(cmd, request)
			if err == nil && len(args) == 0 {
				cmd.Println(s.Name, "is in service.")
			} else if err == nil {
				cmd.Println(request.Backend, "is in service.")
			}
			return err
		},
	}
}
