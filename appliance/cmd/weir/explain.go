package main

import (
	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/ctrl"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain CLIENT:PORT VIP:PORT[/udp]",
		Short: "Say what would happen to a flow, and why",
		Long: `Take the first packet of a flow through the running engine, without sending it or changing anything.
For a flow that leaves by an elastic address, give the inside host and its destination.`,
		Example: "  sudo weir explain 198.51.100.7:40000 192.0.2.100:443\n" +
			"  sudo weir explain '[2001:db8:2::7]:40000' '[2001:db8::100]:53/udp'",
		Args: arguments(2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) != 1 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return completeVIPs(cmd, args, typed)
		},
	}
	show := func(t *table, x ctrl.Explanation) {
		for _, s := range x.Steps {
			t.row(s.Name, s.Text)
		}
	}
	return withView(cmd, show, func(args []string) (ctrl.Explanation, error) {
		return client(cmd).Explain(cmd.Context(), args[0], args[1])
	})
}
