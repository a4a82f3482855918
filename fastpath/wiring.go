package fastpath

import (
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"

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
	// It hides the tags of a VLAN that would then count as Weir's untagged link, so it must have no socket.
	crossesVLANs bool
}

// A tenant is a link as a port sees it.
type tenant struct {
	vlan uint16 // zero without a tag
	link uint8
}

// A wire is a link's way out.
type wire struct {
	device      netlink.Link // nil while it is missing
	vlan        uint16
	all, active []int // ports
	fault       error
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

// portOf returns -1 for a device that is no port.
func (w *wiring) portOf(ifindex int) int {
	return slices.IndexFunc(w.ports, func(p port) bool { return p.device.Attrs().Index == ifindex })
}

// linksOn lists some ports under each link that lies on them, all by their ifindex.
func (w *wiring) linksOn(ports ...int) map[int][]int {
	byLink := make(map[int][]int)
	for _, p := range w.ports {
		ifindex := p.device.Attrs().Index
		if !slices.Contains(ports, ifindex) {
			continue
		}
		for _, t := range p.tenants {
			link := w.links[t.link].device.Attrs().Index
			byLink[link] = append(byLink[link], ifindex)
		}
	}
	return byLink
}

func (w *wiring) faults() (faults []error) {
	for _, l := range w.links {
		if l.fault != nil {
			faults = append(faults, l.fault)
		}
	}
	return faults
}
