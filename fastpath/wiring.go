package fastpath

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A wiring says how links, which have addresses, lie on ports, which have queues.
// A link is a port, a bond of ports, or a VLAN on either. A wiring never changes.
type wiring struct {
	ports []port
	links []wire
}

type port struct {
	device     netlink.Link
	tenants    []tenant
	standby    bool // in its bond
	generic    bool // its XDP is
	unfinished bool // can deliver packets whose checksum was left to a network card
}

// A tenant is a link as a port sees it.
type tenant struct {
	vlan uint16 // zero without a tag
	link uint8
}

// A wire is a link's way out.
type wire struct {
	device      netlink.Link
	vlan        uint16
	all, active []int // ports
}

// arrive takes a frame's tag off and finds its link. It returns false if it has none.
func (p *port) arrive(j *job) bool {
	vlan := j.Untag()
	for _, t := range p.tenants {
		if t.vlan == vlan {
			j.in = t.link
			return !p.standby
		}
	}
	return false
}

// depart tags a frame for its link, and finds its port. A flow keeps to one.
func (w *wiring) depart(j *job) (port int, ok bool) {
	l := &w.links[j.out.Link()]
	if len(l.active) == 0 {
		return 0, false
	}
	if l.vlan != 0 {
		j.Tag(l.vlan)
	}
	return l.active[scale(uint32(j.Hash)<<12, len(l.active))], true
}

func findLinks(names []string) (links []link, err error) {
	for _, name := range names {
		found, err := netlink.LinkByName(name)
		if err != nil {
			return nil, fmt.Errorf("interface %s: %w; 'ip link' lists the interfaces", name, err)
		}
		attrs := found.Attrs()
		if attrs.EncapType != "ether" {
			return nil, fmt.Errorf("%s: not an Ethernet interface", name)
		}
		links = append(links, link{ifindex: attrs.Index, mac: packet.NewMAC([6]byte(attrs.HardwareAddr)), mtu: attrs.MTU, tunnelMTU: attrs.MTU})
	}
	return links, nil
}

// fingerprint tells one list of links from another.
func fingerprint(links []link) (sum uint64) {
	for _, l := range links {
		sum = sum*1_000_003 + uint64(l.ifindex)
	}
	return sum
}

// readWiring asks the kernel.
func readWiring(names []string, links []link) (*wiring, error) {
	w := new(wiring)
	for i, l := range links {
		device, err := netlink.LinkByIndex(l.ifindex)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; restart Weir once the interface is back", names[i], err)
		}
		if err := w.add(device); err != nil {
			return nil, fmt.Errorf("%s: %w", names[i], err)
		}
	}
	return w, nil
}

func (w *wiring) add(device netlink.Link) (err error) {
	l := wire{device: device}
	if vlan, ok := device.(*netlink.Vlan); ok {
		if l.vlan = uint16(vlan.VlanId); vlan.NetNsID >= 0 {
			return errors.New("its parent is in another network namespace; run Weir there")
		}
		if device, err = netlink.LinkByIndex(vlan.ParentIndex); err != nil {
			return fmt.Errorf("its parent: %w", err)
		}
		if device.Type() == vlan.Type() || vlan.VlanProtocol != netlink.VLAN_PROTOCOL_8021Q || l.vlan == 0 {
			return errors.New("only a single 802.1Q tag is supported, with an id above 0")
		}
	}
	members, err := membersOf(device)
	if err != nil {
		return err
	}
	for _, m := range members {
		i := slices.IndexFunc(w.ports, func(p port) bool { return p.device.Attrs().Index == m.Attrs().Index })
		if i < 0 {
			i, w.ports = len(w.ports), append(w.ports, port{device: m, standby: standsBy(m), generic: runsGeneric(m.Attrs())})
		}
		w.ports[i].tenants = append(w.ports[i].tenants, tenant{l.vlan, uint8(len(w.links))})
		if l.all = append(l.all, i); !w.ports[i].standby {
			l.active = append(l.active, i)
		}
	}
	w.links = append(w.links, l)
	return nil
}

// membersOf returns the ports of a bond, or else the device itself.
func membersOf(device netlink.Link) ([]netlink.Link, error) {
	if _, member := device.Attrs().Slave.(*netlink.BondSlave); member {
		return nil, fmt.Errorf("%s is a member of a bond; name the bond", device.Attrs().Name)
	}
	bond, ok := device.(*netlink.Bond)
	if !ok {
		return []netlink.Link{device}, nil
	}
	if m := bond.Mode; m == netlink.BOND_MODE_BROADCAST || m == netlink.BOND_MODE_BALANCE_TLB || m == netlink.BOND_MODE_BALANCE_ALB {
		return nil, fmt.Errorf("bond mode %s is not supported; use 802.3ad, active-backup, balance-xor or balance-rr", m)
	}
	all, err := netlink.LinkList()
	if err != nil {
		return nil, fmt.Errorf("list the members of %s: %w", bond.Name, err)
	}
	members := slices.DeleteFunc(all, func(l netlink.Link) bool { return l.Attrs().MasterIndex != bond.Index })
	if len(members) == 0 {
		return nil, fmt.Errorf("bond %s has no member; add one: ip link set DEVICE master %[1]s", bond.Name)
	}
	return members, nil
}

func standsBy(device netlink.Link) bool {
	member, ok := device.Attrs().Slave.(*netlink.BondSlave)
	return ok && (member.State != netlink.BondStateActive || member.MiiStatus != netlink.BondLinkUp || device.Attrs().RawFlags&unix.IFF_LOWER_UP == 0)
}
