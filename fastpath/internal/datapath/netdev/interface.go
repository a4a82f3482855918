package netdev

import (
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
)

// An Interface is what was last known of a configured interface. It outlasts the device.
type Interface struct {
	Name    string
	Ifindex int // the last that it had
	// These are as FindInterfaces saw them.
	MAC net.HardwareAddr
	MTU int

	missing bool
	ports   []int // the ifindexes of the last that it had
}

// FindInterfaces fails unless all exist, and are Ethernet.
func FindInterfaces(names []string) (found []Interface, err error) {
	for _, name := range names {
		device, err := netlink.LinkByName(name)
		if err != nil {
			return nil, fmt.Errorf("interface %s: %w; 'ip link' lists the interfaces", name, err)
		}
		if err := checkEthernet(name, device); err != nil {
			return nil, err
		}
		attrs := device.Attrs()
		found = append(found, Interface{Name: name, Ifindex: attrs.Index, MAC: attrs.HardwareAddr, MTU: attrs.MTU})
	}
	return found, nil
}

func checkEthernet(name string, device netlink.Link) error {
	if device.Attrs().EncapType != "ether" {
		return fmt.Errorf("%s: not an Ethernet interface", name)
	}
	return nil
}

// Interfaces brings up to date those with which t was read.
func (t *Topology) Interfaces(previous []Interface) []Interface {
	next := slices.Clone(previous)
	for i, l := range t.Links {
		known := &next[i]
		known.missing = l.Device == nil
		if !known.missing {
			known.Ifindex = l.Device.Attrs().Index
		}
		if len(l.Ports) > 0 {
			known.ports = nil
		}
		for _, port := range l.Ports {
			known.ports = append(known.ports, t.Ports[port].Device.Attrs().Index)
		}
	}
	return next
}
