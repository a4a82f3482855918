package fastpath

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	ebpflink "github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// XDPMode is where the steering program runs.
type XDPMode string

// The modes.
const (
	XDPAuto    XDPMode = "auto"    // native, or else generic with a warning
	XDPNative  XDPMode = "native"  // in the driver
	XDPGeneric XDPMode = "generic" // in the kernel's stack, on any device
)

const (
	// A frame may carry a VLAN tag on top of the MTU.
	frameOverhead = packet.EthernetLen + 4
	// A card leaves room for a second tag, and for the checksum.
	cardFrameOverhead = frameOverhead + 4 + 4
)

// Network cards, which get their packets from a wire, are not among these.
var virtualDrivers = []string{
	"veth", "virtio_net", "vif", "hv_netvsc", "tun", "netkit", "bridge", "macvlan", "ipvlan", "vxlan", "geneve", "vlan",
}

// A device is a port with the steering program on it.
type device struct {
	name      string // changes under the pool's lock
	ifindex   int
	driver    string
	mode      XDPMode
	extra     int // queues that the driver added for XDP, as virtio does: they receive, and no socket can send on them
	turnedOff tagOffloads
	steering  *bpf.Steering
	attached  ebpflink.Link // unless it is pinned, it ends with the process, however that ends

	noZeroCopyAt int // the frame length at which the driver refused it
	bindFailed   bool

	carrierChanges uint32 // when a forgetful driver got the program
}

func (d *device) virtual() bool { return slices.Contains(virtualDrivers, d.driver) }

// alive reports whether the program is still on the device. It is not after that was deleted, or someone detached the link.
func (d *device) alive() bool {
	info, err := d.attached.Info()
	if err != nil {
		return true // not knowing is no reason to stop forwarding
	}
	return int(info.XDP().Ifindex) == d.ifindex
}

func runsGeneric(attrs *netlink.LinkAttrs) bool {
	return attrs.Xdp != nil && attrs.Xdp.AttachMode == nl.XDP_ATTACHED_SKB
}

// openDevice puts the steering program on a port, or takes over the one that the last process left there.
func (p *workerPool) openDevice(w *wiring, port *port) (*device, error) {
	attrs, card := port.device.Attrs(), p.cards.card(port.device)
	d := &device{name: attrs.Name, ifindex: attrs.Index, driver: card.driver}
	if reason := card.neverNative(); reason != "" && p.config.XDPMode == XDPNative {
		return nil, fmt.Errorf("%s: native XDP cannot work: %s; set xdpMode to auto or generic", d.name, reason)
	}
	pinned, found := p.pins.take(d.ifindex)
	if !found && attrs.Xdp != nil && attrs.Xdp.ProgId != 0 && attrs.Xdp.AttachMode != nl.XDP_ATTACHED_HW {
		return nil, occupied(d.name) // before a change of its features resets somebody else's card
	}
	d.attached, d.extra, d.turnedOff = pinned.Link, pinned.extra, pinned.turnedOff|p.unserved[d.ifindex]
	delete(p.unserved, d.ifindex)

	err := p.exposeTags(d, w, port.device)
	if err == nil && found {
		err = p.adopt(d, w, port, card)
	}
	if err == nil && d.attached == nil {
		err = p.attach(d, w, port, card)
	}
	if err == nil {
		err = d.noteCarrier()
	}
	if err == nil {
		err = p.pins.keep(d, p.maps, p.lane == nil)
	}
	if err != nil {
		return nil, errors.Join(err, p.abandon(d, pinned))
	}
	if advice, applies := foreignPeerAdvice(port.device); applies {
		p.config.Log.Warn(advice.problem, "interface", d.name, "mend", advice.command)
	}
	p.attached = append(p.attached, d)
	return d, nil
}

// abandon undoes an openDevice that failed. What the last process pinned stays. So do the offloads,
// for now: turning them on and off for each try would reset the card, and its events would start the next try.
func (p *workerPool) abandon(d *device, pinned pinnedLink) (err error) {
	if d.steering != nil {
		err = d.steering.Close()
	}
	if d.attached != nil && d.attached == pinned.Link {
		p.pins.giveBack(d.ifindex, pinned)
		p.unserved[d.ifindex] = d.turnedOff &^ pinned.turnedOff
		return err
	}
	if d.attached != nil {
		err = errors.Join(err, release(d.attached), d.attached.Close())
	}
	p.unserved[d.ifindex] = d.turnedOff
	return err
}

// restoreUnserved turns the offloads on again on the abandoned devices that are not ports of w.
func (p *workerPool) restoreUnserved(w *wiring) (err error) {
	for ifindex, turnedOff := range p.unserved {
		if w.portOf(ifindex) < 0 {
			err = errors.Join(err, p.cards.restoreTagOffloads(ifindex, turnedOff))
			delete(p.unserved, ifindex)
		}
	}
	return err
}

// refreshDevice keeps a device in step with its port.
func (p *workerPool) refreshDevice(d *device, w *wiring, port *port) error {
	p.mu.Lock()
	d.name = port.device.Attrs().Name
	p.mu.Unlock()

	before := d.turnedOff
	err := errors.Join(p.exposeTags(d, w, port.device), d.steering.SetLinks(p.steeredLinks(port)))
	if d.turnedOff != before {
		err = errors.Join(err, p.pins.keepLink(d))
	}
	return err
}

// steeredLinks returns the number of the link for each VLAN id.
func (p *workerPool) steeredLinks(port *port) map[uint16]int {
	links := make(map[uint16]int)
	if port.crossesVLANs && p.lane != nil { // the lane would go on without any socket
		return links
	}
	for _, t := range port.tenants {
		links[t.vlan] = int(t.link)
	}
	return links
}

func (p *workerPool) loadSteering(d *device, port *port) (err error) {
	if p.lane != nil {
		d.steering, err = p.lane.NewSteering(p.steeredLinks(port), d.virtual())
		return err
	}
	d.steering, err = bpf.NewSteering(p.maps)
	if err != nil {
		return err
	}
	return d.steering.SetLinks(p.steeredLinks(port))
}

// adopt keeps the pinned link, so that the kernel never sees a packet of ours. If another mode is needed, it ends the link.
func (p *workerPool) adopt(d *device, w *wiring, port *port, card card) error {
	wanted := p.config.XDPMode
	if card.neverNative() != "" || card.losesLongPackets() {
		wanted = XDPGeneric
	}
	d.mode = XDPNative
	if runsGeneric(port.device.Attrs()) {
		d.mode = XDPGeneric
	}
	if wanted != d.mode && (wanted == XDPNative || wanted == XDPGeneric) {
		old := d.attached
		d.attached = nil
		return p.resets.during(w.linksOn(d.ifindex), func() error { return errors.Join(release(old), old.Close()) })
	}
	if d.mode == XDPGeneric && wanted != XDPGeneric {
		p.config.Log.Warn("GENERIC XDP STAYS, as the last process had it; to try native XDP again, set xdpMode: native, "+
			"or run 'weir detach' before the next start", "interface", d.name)
	}

	// The lane's maps are each process's own, so its program is never the same. A forgetful driver may need one again.
	if p.lane == nil && !d.forgetful() {
		d.steering = p.pins.sameSteering(d.attached, p.maps)
	}
	if d.steering != nil {
		return d.steering.SetLinks(p.steeredLinks(port))
	}
	if err := p.loadSteering(d, port); err != nil {
		return err
	}
	err := p.resets.during(w.linksOn(d.ifindex), func() error { return d.attached.Update(d.steering.Program()) })
	if err != nil {
		return fmt.Errorf("%s: take over the pinned program: %w", d.name, err)
	}
	return nil
}

func (p *workerPool) attach(d *device, w *wiring, port *port, card card) error {
	if err := p.loadSteering(d, port); err != nil {
		return err
	}
	before, _, err := countQueues(p.cards.tool, port.device.Attrs())
	if err != nil {
		return err
	}
	err = p.resets.during(w.linksOn(d.ifindex), func() error { return d.attachInBestMode(p.config.XDPMode, card, p.config.Log) })
	if err != nil {
		return err
	}
	after, _, err := countQueues(p.cards.tool, port.device.Attrs())
	d.extra = max(after-before, 0)
	return err
}

func (d *device) attachInBestMode(mode XDPMode, card card, log *slog.Logger) error {
	switch {
	case mode == XDPGeneric:
	case card.neverNative() != "":
		log.Warn("USING GENERIC XDP, which is slower", "interface", d.name, "cause", card.neverNative())
	case mode != XDPNative && d.driver == "hv_netvsc":
		log.Warn("USING GENERIC XDP: in native mode, the packets of an accelerated interface would not reach Weir; "+
			"if it has no virtual function, set xdpMode: native", "interface", d.name)
	default:
		err := errLosesLongPackets
		if !card.losesLongPackets() {
			err = d.attachAs(XDPNative, ebpflink.XDPDriverMode)
		}
		if err == nil || errors.Is(err, errOccupied) {
			return err
		}
		cause := card.diagnose(err)
		if mode == XDPNative {
			cause.problem = "native XDP refused: " + cause.problem
			return cause
		}
		log.Warn("NATIVE XDP REFUSED, FALLING BACK TO GENERIC XDP: it is slower, "+
			"and large transfers stall while a sender on this machine has segmentation offload on",
			"interface", d.name, "cause", cause.problem, "mend", cause.command)
	}
	err := d.attachAs(XDPGeneric, ebpflink.XDPGenericMode)
	if err != nil && !errors.Is(err, errOccupied) {
		return fmt.Errorf("%s: generic XDP refused: %w", d.name, err)
	}
	return err
}

var errOccupied = errors.New("another XDP program is attached")

func occupied(name string) error {
	return fmt.Errorf("%s: %w, and Weir leaves it alone; 'ip link show %[1]s' names it, "+
		"and 'weir detach' removes one that persist has left", name, errOccupied)
}

func (d *device) attachAs(mode XDPMode, flags ebpflink.XDPAttachFlags) error {
	attached, err := ebpflink.AttachXDP(ebpflink.XDPOptions{Program: d.steering.Program(), Interface: d.ifindex, Flags: flags})
	if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EEXIST) {
		return occupied(d.name)
	} else if err != nil {
		return err
	}
	d.mode, d.attached = mode, attached
	return nil
}

// close leaves the program attached if it is pinned.
func (d *device) close() error { return errors.Join(d.attached.Close(), d.steering.Close()) }

// detach leaves the device as Weir found it.
func (d *device) detach(cards *inspector) error {
	return errors.Join(release(d.attached), d.close(), cards.restoreTagOffloads(d.ifindex, d.turnedOff))
}
