package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/rates"
)

const clearScreen = "\x1b[H\x1b[2J"

func topCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "top", Short: "Show live rates for each VIP, backend and worker", Args: arguments(0),
		Long:    "Show rates for each second, the busiest first. On a terminal it goes on until it is interrupted, and elsewhere it shows them once.",
		Example: "  sudo weir top\n  sudo weir top --interval 10s --count 6 -o json",
	}
	interval := cmd.Flags().Duration("interval", time.Second, "the `time` between readings")
	count := cmd.Flags().UintP("count", "n", 0, "stop after this `number` of them, or with 0 never")
	format := formatFlag(cmd)
	read := func() (r rates.Reading, err error) {
		if r.Status, err = admin.ReadStatus(cmd.Context(), stateDir(cmd)); err == nil {
			r.Time = time.Now()
			r.VIPs, err = admin.ReadVIPs(cmd.Context(), stateDir(cmd))
		}
		return r, err
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		screen := term.IsTerminal(int(os.Stdout.Fd())) && *format == tableFormat
		if *interval < 100*time.Millisecond {
			return errors.New("--interval: must be 100ms or more")
		} else if !screen && !cmd.Flag("count").Changed {
			*count = 1
		}
		before, err := read()
		for n := uint(0); err == nil && (*count == 0 || n < *count); n++ {
			time.Sleep(*interval)
			var after rates.Reading
			if after, err = read(); err != nil {
				break
			}
			t := new(table)
			if screen {
				_, t.height, _ = term.GetSize(int(os.Stdout.Fd())) // zero for no limit
				cmd.Print(clearScreen)
			}
			err, before = show(cmd, *format, t, showRates, rates.Between(before, after)), after
		}
		return err
	}
	return cmd
}

func showRates(t *table, r rates.Rates) {
	t.row("WORKER", "CPU", "RECEIVED/S", "SENT/S", "BATCH", "DROPS/S")
	for id, w := range r.Workers {
		t.row(number(id), number(w.CPU), rates.Short(w.Received), rates.Short(w.Sent), fmt.Sprintf("%.1f", w.Batch), dropRates(w.Drops))
	}
	if r.Express > 0 {
		t.row("express", "-", rates.Short(r.Express), rates.Short(r.Express), "-", "-")
	}
	t.row()
	t.row("VIP AND BACKEND", "PACKETS/S IN", "OUT", "BITS/S IN", "OUT", "NEW FLOWS/S", "FLOWS", "DROPS/S")
	row := func(indent string, x rates.Traffic, drops string) {
		t.row(indent+x.Name, rates.Short(x.PacketsIn), rates.Short(x.PacketsOut), rates.Short(x.BitsIn), rates.Short(x.BitsOut), rates.Short(x.NewFlows), number(x.Flows), drops)
	}
	for _, v := range r.VIPs {
		row("", v.Traffic, dropRates(v.Drops))
		for _, b := range slices.SortedStableFunc(slices.Values(v.Backends), rates.Busiest) {
			row("  ", b, "")
		}
	}
}

func dropRates(drops map[string]float64) string { return listed(drops, rates.Short) }
