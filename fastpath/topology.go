package fastpath

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A trace is what the last survey knew of one of Config.Interfaces.
type trace struct {
	name    string
	ifindex int // the last that it had
	missing bool
	ports   []int // the ifindexes of the last that it had
}

func tracesOf(names []string, links []link) []trace {
	traces := make([]trace, len(names))
	for i, name := range names {
		traces[i] = trace{name: name, ifindex: links[i].ifindex}
	}
	return traces
}

// traces returns those that follow from the ones with which w was read.
func (w *wiring) traces(previous []trace) []trace {
	traces := slices.Clone(previous)
	for i, l := range w.links {
		t := &traces[i]
		t.missing = l.device == nil
		if !t.missing {
			t.ifindex = l.device.Attrs().Index
		}
		if len(l.all) > 0 {
			t.ports = nil
		}
		for _, port := range l.all {
			t.ports = append(t.ports, w.ports[port].device.Attrs().Index)
		}
	}
	return traces
}

// errUnread marks a failure to ask the kernel, which says nothing about any link.
var errUnread = errors.New("read the interfaces")

func unread(err error) error { return fmt.Errorf("%w: %w", errUnread, err) }

func isMissing(err error) bool {
	_, missing := errors.AsType[netlink.LinkNotFoundError](err)
	return missing
}

// listLinks tries again while devices come and go under it.
func listLinks() (all []netlink.Link, err error) {
	for range 5 {
		all, err = netlink.LinkList()
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return all, err
}

// A wiringReader makes a wiring from the kernel's devices.
type wiringReader struct {
	*wiring
	cards    *inspector
	previous []trace
	all      func() ([]netlink.Link, error) // asked only if need be, since a node may have thousands
}

// readWiring fails only if the kernel cannot be asked. A link that cannot be used has a fault, and spoils no other.
func readWiring(cards *inspector, traces []trace) (*wiring, error) {
	r := wiringReader{new(wiring), cards, traces, sync.OnceValues(listLinks)}
	for _, t := range traces {
		var l wire
		err := r.readLink(&l, t)
		if errors.Is(err, errUnread) {
			return nil, err
		}
		l.fault = err
		r.links = append(r.links, l)
	}
	return r.wiring, r.keepIdlePorts()
}

// find goes by name, so that a device that was made again counts. One that was only renamed counts too.
func (r wiringReader) find(t trace) (netlink.Link, error) {
	device, err := netlink.LinkByName(t.name)
	if isMissing(err) && !t.missing {
		device, err = netlink.LinkByIndex(t.ifindex)
		if err == nil && slices.ContainsFunc(r.previous, func(other trace) bool { return other.name == device.Attrs().Name }) {
			err = netlink.LinkNotFoundError{} // it now stands for that one
		}
	}
	switch {
	case isMissing(err):
		return nil, fmt.Errorf("%s: the interface is missing; Weir attaches again once it is back", t.name)
	case err != nil:
		return nil, unread(err)
	case device.Attrs().EncapType != "ether":
		return nil, fmt.Errorf("%s: not an Ethernet interface", t.name)
	}
	return device, nil
}

func (r wiringReader) readLink(l *wire, t trace) (err error) {
	l.device, err = r.find(t)
	if err != nil {
		return err
	}
	base, vlan, err := untag(l.device)
	if err != nil {
		return fmt.Errorf("%s: %w", t.name, err)
	}
	members, err := r.membersOf(base)
	if err != nil {
		return fmt.Errorf("%s: %w", t.name, err)
	}

	var hidden tagOffloads
	for _, m := range members {
		hidden |= r.cards.hiddenTags(m)
	}
	var crossing error
	switch {
	case vlan != 0 && hidden&strips8021Q != 0:
		// Only the kernel knows which packets are the VLAN's, so the program waits for them on the VLAN device.
		members, vlan = []netlink.Link{l.device}, 0
	case vlan == 0 && hidden != 0:
		all, err := r.all()
		if err != nil {
			return unread(err)
		}
		crossing = checkCrossing(base.Attrs(), hidden, all)
	}

	l.vlan = vlan
	for _, m := range members {
		i := r.addPort(m)
		port := &r.ports[i]
		port.tenants = append(port.tenants, tenant{vlan, uint8(len(r.links))})
		port.crossesVLANs = port.crossesVLANs || crossing != nil
		l.all = append(l.all, i)
		if !port.standby {
			l.active = append(l.active, i)
		}
	}
	return crossing
}

func (r wiringReader) addPort(device netlink.Link) int {
	if i := r.portOf(device.Attrs().Index); i >= 0 {
		return i
	}
	r.ports = append(r.ports, port{device: device, standby: standsBy(device), generic: runsGeneric(device.Attrs())})
	return len(r.ports) - 1
}

// keepIdlePorts holds on to the cards under a VLAN or a bond that is being made again. Leaving them would reset them twice.
func (r wiringReader) keepIdlePorts() error {
	for i, l := range r.links {
		if len(l.all) > 0 {
			continue
		}
		for _, ifindex := range r.previous[i].ports {
			device, err := netlink.LinkByIndex(ifindex)
			if err == nil {
				r.addPort(device)
			} else if !isMissing(err) {
				return unread(err)
			}
		}
	}
	return nil
}

// untag returns the device under a VLAN, and its id. Any other device is its own base.
func untag(device netlink.Link) (base netlink.Link, id uint16, err error) {
	vlan, ok := device.(*netlink.Vlan)
	if !ok {
		return device, 0, nil
	}
	if vlan.NetNsID >= 0 {
		return nil, 0, errors.New("its parent is in another network namespace; run Weir there")
	}
	base, err = netlink.LinkByIndex(vlan.ParentIndex)
	if err != nil {
		return nil, 0, unread(err)
	}
	if base.Type() == vlan.Type() || vlan.VlanProtocol != netlink.VLAN_PROTOCOL_8021Q || vlan.VlanId == 0 {
		return nil, 0, errors.New("only a single 802.1Q tag is supported, with an id above 0")
	}
	return base, uint16(vlan.VlanId), nil
}

// membersOf returns the ports of a bond, or else the device itself.
func (r wiringReader) membersOf(device netlink.Link) (members []netlink.Link, err error) {
	if _, member := device.Attrs().Slave.(*netlink.BondSlave); member {
		return nil, fmt.Errorf("%s is a member of a bond; name the bond", device.Attrs().Name)
	}
	bond, ok := device.(*netlink.Bond)
	if !ok {
		return []netlink.Link{device}, nil
	}
	switch bond.Mode {
	case netlink.BOND_MODE_BROADCAST, netlink.BOND_MODE_BALANCE_TLB, netlink.BOND_MODE_BALANCE_ALB:
		return nil, fmt.Errorf("bond mode %s is not supported; use 802.3ad, active-backup, balance-xor or balance-rr", bond.Mode)
	}
	all, err := r.all()
	if err != nil {
		return nil, unread(err)
	}
	for _, l := range all {
		if l.Attrs().MasterIndex == bond.Index {
			members = append(members, l)
		}
	}
	if len(members) == 0 {
		return nil, fmt.Errorf("bond %s has no member; add one: ip link set DEVICE master %[1]s", bond.Name)
	}
	return members, nil
}

func standsBy(device netlink.Link) bool {
	member, ok := device.Attrs().Slave.(*netlink.BondSlave)
	if !ok {
		return false
	}
	up := member.MiiStatus == netlink.BondLinkUp && device.Attrs().RawFlags&unix.IFF_LOWER_UP != 0
	return member.State != netlink.BondStateActive || !up
}
