package datapath

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink/nl"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/datapath/netdev"
	"github.com/weir-lb/weir/fastpath/internal/datapath/pins"
)

// hooks keeps the steering program on the ports.
type hooks struct {
	*host
	devices []*device
	// unserved has, by ifindex, the offloads that Weir has turned off on ports that it then failed to open.
	unserved map[int]netdev.TagOffloads
}

// deviceAt returns nil for a port that has no program.
func (h *hooks) deviceAt(ifindex int) *device {
	for _, d := range h.devices {
		if d.ifindex == ifindex {
			return d
		}
	}
	return nil
}

// open puts the steering program on a port, or takes over the one that the last process left there.
func (h *hooks) open(t *netdev.Topology, port *netdev.Port) (*device, error) {
	attrs := port.Device.Attrs()
	card := h.cards.Card(port.Device)
	if reason := card.NeverNative(); reason != "" && h.config.XDPMode == XDPNative {
		return nil, fmt.Errorf("%s: native XDP cannot work: %s; set xdpMode to auto or generic", attrs.Name, reason)
	}
	pinned, found := h.pins.Take(attrs.Index)
	hasProgram := attrs.Xdp != nil && attrs.Xdp.ProgId != 0 && attrs.Xdp.AttachMode != nl.XDP_ATTACHED_HW
	if hasProgram && !found {
		return nil, occupied(attrs.Name) // before a change of its features resets somebody else's card
	}

	d := &device{name: attrs.Name, ifindex: attrs.Index, driver: card.Driver, link: pinned}
	d.link.TurnedOff |= h.unserved[d.ifindex]
	delete(h.unserved, d.ifindex)
	if err := h.setUp(d, t, port, card); err != nil {
		return nil, errors.Join(err, h.undoOpen(d, pinned))
	}
	if advice, applies := netdev.ForeignPeerAdvice(port.Device); applies {
		h.config.Log.Warn(advice.Cause, "interface", d.name, "fix", advice.Command)
	}
	h.devices = append(h.devices, d)
	return d, nil
}

func (h *hooks) setUp(d *device, t *netdev.Topology, port *netdev.Port, card netdev.Card) error {
	if err := h.exposeTags(d, t, port); err != nil {
		return err
	}
	if d.link.Link != nil {
		if err := h.adopt(d, t, port, card); err != nil {
			return err
		}
	}
	if d.link.Link == nil {
		if err := h.attach(d, t, port, card); err != nil {
			return err
		}
	}
	if err := d.noteCarrier(); err != nil {
		return err
	}

	// The next process can reuse a new program, unless that has the lane, whose maps are each process's own.
	if h.pins != nil && h.lane == nil && d.steering.Program() != nil {
		if err := d.steering.Pin(h.maps, h.pins.Path()); err != nil {
			return fmt.Errorf("%s: %w", d.name, err)
		}
	}
	return h.pinLink(d)
}

func (h *hooks) pinLink(d *device) error {
	if err := h.pins.Pin(d.ifindex, d.link); err != nil {
		return fmt.Errorf("%s: %w", d.name, err)
	}
	return nil
}

// undoOpen follows an open that failed. What the last process pinned stays. So do the offloads, for now:
// turning them on and off for each try would reset the card, and its events would start the next try.
func (h *hooks) undoOpen(d *device, pinned pins.Link) (err error) {
	if d.steering != nil {
		err = d.steering.Close()
	}
	h.unserved[d.ifindex] = d.link.TurnedOff
	switch d.link.Link {
	case nil:
	case pinned.Link:
		h.pins.GiveBack(d.ifindex, pinned)
		h.unserved[d.ifindex] &^= pinned.TurnedOff
	default:
		err = errors.Join(err, d.link.End())
	}
	return err
}

// restoreUnserved turns the offloads on again on the devices that failed to open, unless they are still ports of t.
func (h *hooks) restoreUnserved(t *netdev.Topology) (err error) {
	for ifindex, turnedOff := range h.unserved {
		if t.PortOf(ifindex) < 0 {
			err = errors.Join(err, h.cards.RestoreTagOffloads(ifindex, turnedOff))
			delete(h.unserved, ifindex)
		}
	}
	return err
}

// refresh keeps a device in step with its port.
func (h *hooks) refresh(d *device, t *netdev.Topology, port *netdev.Port) error {
	before := d.link.TurnedOff
	err := errors.Join(h.exposeTags(d, t, port), d.steering.SetLinks(h.linksByVLAN(port)))
	if d.link.TurnedOff != before {
		err = errors.Join(err, h.pinLink(d))
	}
	return err
}

var errStripsTags = errors.New("still removes VLAN tags before XDP sees them")

// exposeTags has a port leave VLAN tags in its frames, and notes in d what to restore.
func (h *hooks) exposeTags(d *device, t *netdev.Topology, port *netdev.Port) error {
	on := h.cards.TagOffloadsOn(port.Device)
	if on == 0 {
		return nil
	}
	err := h.resets.During(t.LinksOn(d.ifindex), func() error { return h.cards.SetTagOffloads(port.Device, on, false) })
	stuck := on & h.cards.HiddenTags(port.Device)
	d.link.TurnedOff |= on &^ stuck
	if err == nil && stuck != 0 && !netdev.IsStacked(port.Device) {
		return fmt.Errorf("%s: %w", d.name, errStripsTags)
	}
	return err
}

// linksByVLAN returns the number of the link for each VLAN id whose traffic the program is to look at.
func (h *hooks) linksByVLAN(port *netdev.Port) map[uint16]int {
	links := make(map[uint16]int)
	if port.CrossesVLANs && h.lane != nil { // the lane would go on without any socket
		return links
	}
	for _, upper := range port.Uppers {
		links[upper.VLAN] = int(upper.Link)
	}
	return links
}

func (h *hooks) loadSteering(d *device, port *netdev.Port) (err error) {
	if h.lane != nil {
		d.steering, err = h.lane.NewSteering(h.linksByVLAN(port), d.isVirtual())
		return err
	}
	d.steering, err = bpf.NewSteering(h.maps)
	if err != nil {
		return err
	}
	return d.steering.SetLinks(h.linksByVLAN(port))
}

// adopt keeps the pinned link, so that the kernel never sees a packet of ours. If another mode is needed, it ends the link.
func (h *hooks) adopt(d *device, t *netdev.Topology, port *netdev.Port, card netdev.Card) error {
	wanted := h.config.XDPMode
	if card.NeverNative() != "" || card.LosesLongPackets() {
		wanted = XDPGeneric
	}
	d.mode = XDPNative
	if netdev.RunsGeneric(port.Device.Attrs()) {
		d.mode = XDPGeneric
	}
	if wanted != d.mode && (wanted == XDPNative || wanted == XDPGeneric) {
		old := d.link
		d.link.Link = nil
		return h.resets.During(t.LinksOn(d.ifindex), old.End)
	}
	if d.mode == XDPGeneric && wanted != XDPGeneric {
		h.config.Log.Warn("GENERIC XDP STAYS, as the last process had it; to try native XDP again, set xdpMode: native, "+
			"or run 'weir detach' before the next start", "interface", d.name)
	}

	// If this process would load the same program, the pinned one stays, and the card is not reset.
	if h.lane == nil && !d.forgetsProgram() {
		d.steering, _ = bpf.LoadSteering(h.maps, h.pins.Path(), d.link.ProgramID()) // on any failure, a new one is loaded
	}
	if d.steering != nil {
		return d.steering.SetLinks(h.linksByVLAN(port))
	}
	if err := h.loadSteering(d, port); err != nil {
		return err
	}
	err := h.resets.During(t.LinksOn(d.ifindex), func() error { return d.link.Update(d.steering.Program()) })
	if err != nil {
		return fmt.Errorf("%s: take over the pinned program: %w", d.name, err)
	}
	return nil
}

func (h *hooks) attach(d *device, t *netdev.Topology, port *netdev.Port, card netdev.Card) error {
	if err := h.loadSteering(d, port); err != nil {
		return err
	}
	before, _, err := h.cards.Queues(port.Device.Attrs())
	if err != nil {
		return err
	}
	err = h.resets.During(t.LinksOn(d.ifindex), func() error { return d.attachInBestMode(h.config.XDPMode, card, h.config.Log) })
	if err != nil {
		return err
	}
	after, _, err := h.cards.Queues(port.Device.Attrs())
	d.link.ExtraQueues = max(after-before, 0)
	return err
}

// stale lists the devices that are no longer ports of t, or have lost the program.
func (h *hooks) stale(t *netdev.Topology) (stale []*device) {
	for _, d := range h.devices {
		if t.PortOf(d.ifindex) < 0 || !d.hasProgram() || d.mayHaveForgotten() {
			stale = append(stale, d)
		}
	}
	return stale
}

// remove leaves devices that have no sockets.
func (h *hooks) remove(t *netdev.Topology, devices []*device) (err error) {
	if len(devices) == 0 {
		return nil
	}
	for _, d := range devices {
		h.config.Log.Info("leaving a device that is gone, is no longer needed, or needs the program anew", "interface", d.name)
		if port := t.PortOf(d.ifindex); port >= 0 && d.hasProgram() {
			t.Ports[port].Device.Attrs().Xdp = nil // or else open would take the program that is leaving for another's
		}
		err = errors.Join(err, h.resets.During(t.LinksOn(d.ifindex), func() error { return d.detach(h.cards) }))
	}
	h.devices = slices.DeleteFunc(h.devices, func(d *device) bool { return slices.Contains(devices, d) })
	return errors.Join(err, h.unpinStaleMaps())
}

// unpinStaleMaps removes the maps of programs that no longer run.
func (h *hooks) unpinStaleMaps() error {
	if h.pins == nil {
		return nil
	}
	var running []ebpf.ProgramID
	for _, d := range h.devices {
		running = append(running, d.link.ProgramID())
	}
	return bpf.UnpinSteering(h.pins.Path(), running)
}

// close leaves the programs attached if they are pinned.
func (h *hooks) close() (err error) {
	for _, d := range h.devices {
		if h.pins == nil {
			err = errors.Join(err, d.detach(h.cards))
		} else {
			err = errors.Join(err, d.close())
		}
	}
	return errors.Join(err, h.restoreUnserved(new(netdev.Topology)))
}
