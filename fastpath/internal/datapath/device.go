package datapath

import (
	"errors"
	"fmt"
	"log/slog"

	ebpflink "github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/datapath/netdev"
	"github.com/weir-lb/weir/fastpath/internal/datapath/pins"
)

// A device is a port with the steering program on it.
type device struct {
	name     string // changes under the pool's lock
	ifindex  int
	driver   string
	mode     XDPMode
	steering *bpf.Steering
	link     pins.Link

	noZeroCopyAt int // the frame length at which the driver refused it
	bindFailed   bool

	carrierChanges uint32 // when a driver that forgets its program got it
}

func (d *device) isVirtual() bool { return netdev.IsVirtual(d.driver) }

// hasProgram is false after the device was deleted, or someone detached the link.
func (d *device) hasProgram() bool {
	info, err := d.link.Info()
	if err != nil {
		return true // not knowing is no reason to stop forwarding
	}
	return int(info.XDP().Ifindex) == d.ifindex
}

func (d *device) forgetsProgram() bool { return netdev.ForgetsProgram(d.driver) && d.mode == XDPNative }

// noteCarrier is for the moment at which the driver has been given the program.
func (d *device) noteCarrier() (err error) {
	if d.forgetsProgram() {
		d.carrierChanges, err = netdev.CarrierChanges(d.ifindex)
	}
	return err
}

func (d *device) mayHaveForgotten() bool {
	if !d.forgetsProgram() {
		return false
	}
	changes, err := netdev.CarrierChanges(d.ifindex)
	return err == nil && changes != d.carrierChanges
}

var (
	errOccupied         = errors.New("another XDP program is attached")
	errLosesLongPackets = errors.New("it would lose the longest packets")
)

func occupied(name string) error {
	return fmt.Errorf("%s: %w, and Weir leaves it alone; 'ip link show %[1]s' names it, "+
		"and 'weir detach' removes one that persist has left", name, errOccupied)
}

func (d *device) attachInBestMode(mode XDPMode, card netdev.Card, log *slog.Logger) error {
	switch {
	case mode == XDPGeneric:
	case card.NeverNative() != "":
		log.Warn("USING GENERIC XDP, which is slower", "interface", d.name, "cause", card.NeverNative())
	case mode != XDPNative && d.driver == "hv_netvsc":
		log.Warn("USING GENERIC XDP: in native mode, the packets of an accelerated interface would not reach Weir; "+
			"if it has no virtual function, set xdpMode: native", "interface", d.name)
	default:
		err := errLosesLongPackets
		if !card.LosesLongPackets() {
			err = d.attachAs(XDPNative, ebpflink.XDPDriverMode)
		}
		if err == nil || errors.Is(err, errOccupied) {
			return err
		}
		problem := card.Diagnose(err)
		if mode == XDPNative {
			problem.Cause = "native XDP refused: " + problem.Cause
			return problem
		}
		log.Warn("NATIVE XDP REFUSED, FALLING BACK TO GENERIC XDP: it is slower, "+
			"and large transfers stall while a sender on this machine has segmentation offload on",
			"interface", d.name, "cause", problem.Cause, "fix", problem.Command)
	}
	err := d.attachAs(XDPGeneric, ebpflink.XDPGenericMode)
	if err != nil && !errors.Is(err, errOccupied) {
		return fmt.Errorf("%s: generic XDP refused: %w", d.name, err)
	}
	return err
}

func (d *device) attachAs(mode XDPMode, flags ebpflink.XDPAttachFlags) error {
	link, err := ebpflink.AttachXDP(ebpflink.XDPOptions{Program: d.steering.Program(), Interface: d.ifindex, Flags: flags})
	if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EEXIST) {
		return occupied(d.name)
	}
	if err != nil {
		return err
	}
	d.mode = mode
	d.link.Link = link
	return nil
}

// close leaves the program attached if it is pinned.
func (d *device) close() error { return errors.Join(d.link.Close(), d.steering.Close()) }

// detach leaves the device as Weir found it.
func (d *device) detach(cards *netdev.Inspector) error {
	return errors.Join(d.link.End(), d.steering.Close(), cards.RestoreTagOffloads(d.ifindex, d.link.TurnedOff))
}
