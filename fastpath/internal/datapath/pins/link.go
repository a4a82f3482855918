package pins

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cilium/ebpf"
	ebpflink "github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/datapath/netdev"
)

// A Link attaches the steering program to a device. Unless it is pinned, it ends with the process, however that ends.
// The name of its pin holds what can be learned of the device only on attaching.
type Link struct {
	ebpflink.Link
	// ExtraQueues counts those that the driver added for XDP, as virtio does. They receive, and no socket can send on them.
	ExtraQueues int
	// TurnedOff is what Weir must turn on again when it leaves the device.
	TurnedOff netdev.TagOffloads
}

// ProgramID returns zero if the kernel does not say.
func (l Link) ProgramID() ebpf.ProgramID {
	info, err := l.Info()
	if err != nil {
		return 0
	}
	return info.Program
}

// End detaches the program at once, where unpinning alone would leave that to the kernel's leisure.
func (l Link) End() error { return errors.Join(l.Detach(), l.Unpin(), l.Close()) }

const linkName = bpf.PinPrefix + "xdp_%d_extra_%d_tags_%d"

// parseLinkName also reads the names that released versions pinned, which end before the tags.
func parseLinkName(name string) (ifindex int, l Link, ok bool) {
	n, _ := fmt.Sscanf(name, linkName, &ifindex, &l.ExtraQueues, &l.TurnedOff)
	return ifindex, l, n >= 2
}

// loadLink does nothing for a pin that is no link.
func (d *Dir) loadLink(name string) error {
	ifindex, l, ok := parseLinkName(name)
	if !ok {
		return nil
	}
	path := d.pathOf(name)
	pinned, err := ebpflink.LoadPinnedLink(path, nil)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	info, err := pinned.Info()
	if err != nil {
		return errors.Join(fmt.Errorf("%s: %w", path, err), pinned.Close())
	}
	if xdp := info.XDP(); xdp == nil || xdp.Ifindex == 0 { // its interface is gone
		return errors.Join(pinned.Unpin(), pinned.Close())
	}
	if !runsHere(ifindex, info.Program) {
		err := fmt.Errorf("%s belongs to an appliance in another network namespace; give each its own bpfDir", d.Path())
		return errors.Join(err, pinned.Close())
	}
	l.Link = pinned
	d.links[ifindex] = l
	return nil
}

// runsHere reports whether a device of this network namespace has a program.
func runsHere(ifindex int, program ebpf.ProgramID) bool {
	device, err := netlink.LinkByIndex(ifindex)
	return err == nil && device.Attrs().Xdp != nil && device.Attrs().Xdp.ProgId == uint32(program)
}

func detachPinned(pinned ebpflink.Link, name string, cards *netdev.Inspector) error {
	ifindex, l, _ := parseLinkName(name)
	l.Link = pinned
	here := runsHere(ifindex, l.ProgramID())
	err := errors.Join(l.Detach(), l.Close())
	if here {
		err = errors.Join(err, cards.RestoreTagOffloads(ifindex, l.TurnedOff))
	}
	return err
}

// Devices lists, by ifindex, those whose links have not been taken.
func (d *Dir) Devices() []int { return slices.Collect(maps.Keys(d.links)) }

// Take returns the link that the last process left on a device.
func (d *Dir) Take(ifindex int) (l Link, found bool) {
	if d == nil {
		return Link{}, false
	}
	l, found = d.links[ifindex]
	delete(d.links, ifindex)
	return l, found
}

// GiveBack undoes Take.
func (d *Dir) GiveBack(ifindex int, l Link) { d.links[ifindex] = l }

// Pin pins a device's link, or renames its pin.
func (d *Dir) Pin(ifindex int, l Link) error {
	if d == nil {
		return nil
	}
	name := fmt.Sprintf(linkName, ifindex, l.ExtraQueues, l.TurnedOff)
	if err := l.Pin(d.pathOf(name)); err != nil {
		return fmt.Errorf("pin the program: %w", err)
	}
	return nil
}

// DetachUntaken leaves the devices that only the last process used.
func (d *Dir) DetachUntaken(cards *netdev.Inspector) (err error) {
	if d == nil {
		return nil
	}
	for ifindex, l := range d.links {
		err = errors.Join(err, l.End(), cards.RestoreTagOffloads(ifindex, l.TurnedOff))
	}
	clear(d.links)
	return err
}
