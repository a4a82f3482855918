package nexthop

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const firstUnprivileged = 1024

// Ports says how the kernel uses its port numbers, in both families. The lists are sorted.
type Ports struct {
	// Ephemeral ports may be given to any socket at any time.
	Ephemeral []uint16
	// On Free ports the host expects no packets: they are not ephemeral, not
	// reserved, and have no UDP socket. TCP listeners do not matter, because
	// their clients never come from a backend's listening port.
	Free []uint16
}

// A portUse is bitmaps of the ports that the kernel picks from, those that it does not, and those of UDP sockets.
type portUse struct {
	local, reserved, bound portSet
}

type portSet [1 << 10]uint64

func (s *portSet) add(port int)      { s[port/64] |= 1 << (port % 64) }
func (s *portSet) has(port int) bool { return s[port/64]>>(port%64)&1 != 0 }

// read adds the ports and ranges in a sysctl.
func (s *portSet) read(name string) error {
	text, err := os.ReadFile("/proc/sys/net/ipv4/" + name)
	for r := range strings.SplitSeq(strings.Replace(string(text), "\t", "-", 1), ",") {
		var first, last uint16
		n, _ := fmt.Sscanf(r, "%d-%d", &first, &last) // a single port, or nothing, reads short
		for port := int(first); n > 0 && port <= int(max(first, last)); port++ {
			s.add(port)
		}
	}
	return err
}

// readPorts updates w.ports, and reports whether they may have changed.
func (w *Watcher) readPorts() (bool, error) {
	var use portUse
	if err := errors.Join(use.local.read("ip_local_port_range"), use.reserved.read("ip_local_reserved_ports")); err != nil {
		return false, fmt.Errorf("find free ports: %w", err)
	}
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, _ := netlink.SocketDiagUDP(family) // a kernel without udp_diag lists none
		for _, s := range sockets {
			use.bound.add(int(s.ID.SourcePort))
		}
	}
	if use == w.portUse {
		return false, nil
	}

	w.portUse, w.ports = use, Ports{}
	for port := firstUnprivileged; port < 1<<16; port++ {
		switch {
		case use.reserved.has(port):
		case use.local.has(port):
			w.ports.Ephemeral = append(w.ports.Ephemeral, uint16(port))
		case !use.bound.has(port):
			w.ports.Free = append(w.ports.Free, uint16(port))
		}
	}
	return true, nil
}
