package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir-lb/weir/appliance/internal/rates"
)

const clearScreen = "\x1b[H\x1b[2J"

func topCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show live rates for each VIP, backend and worker",
		Args:  arguments(0),
		Long: "Show rates for each second, the busiest first. " +
			"On a terminal it goes on until it is interrupted, and elsewhere it shows them once.",
		Example: "  sudo weir top\n  sudo weir top --interval 10s --count 6 -o json",
	}
	interval := cmd.Flags().Duration("interval", time.Second, "the `time` between readings")
	count := cmd.Flags().UintP("count", "n", 0, "stop after this `number` of them, or with 0 never")
	format := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *interval < 100*time.Millisecond {
			return errors.New("--interval: must be 100ms or more")
		}
		onScreen := term.IsTerminal(int(os.Stdout.Fd())) && *format == tableFormat
		if !onScreen && !cmd.Flag("count").Changed {
			*count = 1
		}
		before, err := readCounters(cmd)
		if err != nil {
			return err
		}
		for n := uint(0); *count == 0 || n < *count; n++ {
			time.Sleep(*interval)
			after, err := readCounters(cmd)
			if err != nil {
				return err
			}
			t := new(table)
			if onScreen {
				_, t.height, _ = term.GetSize(int(os.Stdout.Fd())) // an error leaves zero, for no limit
				cmd.Print(clearScreen)
			}
			if err := show(cmd, *format, t, showRates, rates.Between(before, after)); err != nil {
				return err
			}
			before = after
		}
		return nil
	}
	return cmd
}

func readCounters(cmd *cobra.Command) (rates.Reading, error) {
	status, err := client(cmd).Status(cmd.Context())
	if err != nil {
		return rates.Reading{}, err
	}
	now := time.Now()
	vips, err := client(cmd).VIPs(cmd.Context())
	return rates.Reading{Time: now, Status: status, VIPs: vips}, err
}

func showRates(t *table, r rates.Rates) {
	t.row("WORKER", "CPU", "RECEIVED/S", "SENT/S", "BATCH", "DROPS/S")
	for id, w := range r.Workers {
		t.row(number(id), number(w.CPU), rates.Short(w.Received), rates.Short(w.Sent),
			fmt.Sprintf("%.1f", w.Batch), dropRates(w.Drops))
	}
	if r.Express > 0 {
		t.row("express", "-", rates.Short(r.Express), rates.Short(r.Express), "-", "-")
	}
	t.row()
	t.row("VIP AND BACKEND", "PACKETS/S IN", "OUT", "BITS/S IN", "OUT", "NEW FLOWS/S", "FLOWS", "DROPS/S")
	row := func(indent string, x rates.Traffic, drops string) {
		t.row(indent+x.Name, rates.Short(x.PacketsIn), rates.Short(x.PacketsOut),
			rates.Short(x.BitsIn), rates.Short(x.BitsOut), rates.Short(x.NewFlows),
			flowCount(x.Flows, x.DormantFlows), drops)
	}
	for _, v := range r.VIPs {
		row("", v.Traffic, dropRates(v.Drops))
		for _, b := range slices.SortedStableFunc(slices.Values(v.Backends), rates.BusiestFirst) {
			row("  ", b, "")
		}
	}
}

func dropRates(drops map[string]float64) string { return listed(drops, rates.Short) }
