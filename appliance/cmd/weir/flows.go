package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// params holds flags as they were typed. The appliance reads them.
type params struct{ url.Values }

func (p params) flag(cmd *cobra.Command, name, usage string) {
	cmd.Flags().Func(name, usage, func(value string) error {
		if p.Has(name) {
			return errors.New("it is given twice")
		}
		p.Set(name, value)
		return nil
	})
}

func filterFlags(cmd *cobra.Command) params {
	p := params{make(url.Values)}
	p.flag(cmd, "vip", "only the flows of a `VIP`, given as ADDRESS[:PORT][/udp]")
	p.flag(cmd, "host", "only those of a client or a backend with this `address`")
	p.flag(cmd, "port", "only those with this `port` at any end")
	p.flag(cmd, "protocol", "only those of a `protocol`, such as tcp, udp or icmp")
	_ = cmd.RegisterFlagCompletionFunc("vip", completeVIPs) // fails only for a flag that does not exist
	return p
}

func flowsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "flows",
		Short:   "List the flows in the table",
		Args:    arguments(0),
		Example: "  sudo weir flows --vip 192.0.2.100:443\n  sudo weir flows --host 198.51.100.7 -o json",
	}
	params := filterFlags(cmd)
	params.flag(cmd, "limit",
		fmt.Sprintf("list at most this `number`, up to %d (default %d)", admin.MaxFlows, admin.DefaultFlows))
	return withView(cmd, showFlows, func([]string) ([]fastpath.Entry, error) {
		f, err := client(cmd).Flows(cmd.Context(), params.Values)
		if f.Matched > len(f.Flows) {
			cmd.PrintErrf("These are %d of %d flows. Narrow the filter, or raise --limit.\n", len(f.Flows), f.Matched)
		}
		slices.SortFunc(f.Flows, func(a, b fastpath.Entry) int {
			return cmp.Or(a.VIP.Compare(b.VIP), a.Client.Compare(b.Client))
		})
		return f.Flows, err
	})
}

func showFlows(t *table, flows []fastpath.Entry) {
	t.row("PROTOCOL", "CLIENT", "VIP", "MODE", "SOURCE", "BACKEND", "STATE", "IDLE")
	for _, f := range flows {
		source := "-"
		if f.Source.IsValid() {
			source = f.Source.String()
		}
		t.row(model.IPProtocol(f.Protocol).Name(), f.Client.String(), f.VIP.String(), f.Treatment, source,
			f.Backend.String(), f.State, fmt.Sprintf("%.0fs", f.IdleSeconds))
	}
}
