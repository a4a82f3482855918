package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/trace"
	"github.com/weir-lb/weir/fastpath"
)

func captureCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "capture", Short: "Show packets as they arrive, leave or are dropped",
		Long: `Show the packets that tcpdump cannot see: each as it arrives, with the reason if it is dropped, and as it leaves.
A filter picks whole flows, so it shows both directions, before and after translation. The workers are slower meanwhile.`,
		Example: `  sudo weir capture --vip 192.0.2.100:443 --host 198.51.100.7
  sudo weir capture --drops --count 20
  sudo weir capture --port 53 --write - | tshark -r -`,
		Args: arguments(0),
	}
	params := filterFlags(cmd)
	params.flag(cmd, "snaplen", fmt.Sprintf("keep only so many `bytes` of each packet (default %d)", admin.MaxSnap))
	path := cmd.Flags().StringP("write", "w", "", "write pcapng to a `file`, or with - to standard output")
	count := cmd.Flags().UintP("count", "c", 0, "stop after this `number` of packets")
	cmd.Flags().BoolFunc("drops", "show only the packets that are dropped", func(value string) error { params.Set("drops", value); return nil })
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		stream, err := admin.Capture(ctx, stateDir(cmd), params.Values)
		if err != nil {
			return err
		}
		defer stream.Close()
		write, done, err := openTrace(*path, cmd.OutOrStdout())
		if err != nil {
			return err
		}
		cmd.PrintErrln("Capturing. Interrupt to stop.")
		var (
			shown uint
			last  admin.Captured
		)
		for err == nil && (*count == 0 || shown < *count) {
			if next, ended := stream.Next(); ended == nil {
				last, shown, err = next, shown+1, write(next.Sighting)
			} else if ctx.Err() == nil {
				err = errors.New("the appliance has ended the capture")
			} else {
				break
			}
		}
		cmd.PrintErrf("%s captured, and %d missed.\n", plural(int(shown), "packet"), last.Missed)
		return errors.Join(err, done())
	}
	return cmd
}

func openTrace(path string, out io.Writer) (write func(fastpath.Sighting) error, done func() error, err error) {
	if done = func() error { return nil }; path == "" {
		return func(s fastpath.Sighting) error { _, err := fmt.Fprintln(out, trace.Line(s)); return err }, done, nil
	} else if path != "-" {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return nil, nil, err
		}
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			_ = f.Chmod(0o600) // in case it was there before; not every file system has modes
		}
		out, done = f, f.Close
	}
	file, err := trace.NewFile(out)
	return file.Write, done, err
}
