package main

import (
	"context"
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
		Use:   "capture",
		Short: "Show packets as they arrive, leave or are dropped",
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
	cmd.Flags().BoolFunc("drops", "show only the packets that are dropped", func(value string) error {
		params.Set("drops", value)
		return nil
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		stream, err := client(cmd).Capture(ctx, params.Values)
		if err != nil {
			return err
		}
		defer stream.Close()
		if *path == "" {
			return copyPackets(ctx, cmd, trace.Lines{To: cmd.OutOrStdout()}.Write, stream, *count)
		}
		if *path == "-" {
			return writePcapng(ctx, cmd, cmd.OutOrStdout(), stream, *count)
		}
		f, err := createPrivate(*path)
		if err != nil {
			return err
		}
		err = writePcapng(ctx, cmd, f, stream, *count)
		return errors.Join(err, f.Close())
	}
	return cmd
}

func createPrivate(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		_ = f.Chmod(0o600) // in case it was there before; not every file system has modes
	}
	return f, nil
}

func writePcapng(ctx context.Context, cmd *cobra.Command, w io.Writer, from admin.Stream, count uint) error {
	file, err := trace.NewFile(w)
	if err != nil {
		return err
	}
	return copyPackets(ctx, cmd, file.Write, from, count)
}

type packetWriter func(fastpath.CapturedPacket) error

// copyPackets goes on until ctx ends or, unless count is zero, it has written so many packets.
func copyPackets(ctx context.Context, cmd *cobra.Command, write packetWriter, from admin.Stream, count uint) error {
	cmd.PrintErrln("Capturing. Interrupt to stop.")
	var captured uint
	var missed uint64
	defer func() { cmd.PrintErrf("%s captured, and %d missed.\n", plural(int(captured), "packet"), missed) }()
	for count == 0 || captured < count {
		packet, err := from.Next()
		if err != nil && ctx.Err() == nil {
			return errors.New("the appliance has ended the capture")
		}
		if err != nil {
			break // the user has interrupted it
		}
		captured++
		missed = packet.Missed
		if err := write(packet.CapturedPacket); err != nil {
			return err
		}
	}
	return nil
}
