package nexthop

import (
	"fmt"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const firstUnprivileged = 1024

// freePorts returns the ports on which the host expects no packets: they are
// not ephemeral, not reserved, and have no UDP socket. TCP listeners do not
// matter, because their clients never come from a backend's listening port.
func freePorts() ([]uint16, error) {
	var ranges []string
	for _, name := range []string{"ip_local_port_range", "ip_local_reserved_ports"} { // both hold for IPv6 too
		text, err := os.ReadFile("/proc/sys/net/ipv4/" + name)
		if err != nil {
			return nil, fmt.Errorf("find free ports: %w", err)
		}
		ranges = append(ranges, strings.Split(strings.Replace(string(text), "\t", "-", 1), ",")...)
	}

	var taken [1 << 16]bool
	for _, r := range ranges {
		var first, last uint16
		n, _ := fmt.Sscanf(r, "%d-%d", &first, &last) // a single port, or nothing, reads short
		for port := int(first); n > 0 && port <= int(max(first, last)); port++ {
			taken[port] = true
		}
	}
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, _ := netlink.SocketDiagUDP(family) // a kernel without udp_diag lists none
		for _, s := range sockets {
			taken[s.ID.SourcePort] = true
		}
	}

	free := make([]uint16, 0, len(taken))
	for port := firstUnprivileged; port < len(taken); port++ {
		if !taken[port] {
			free = append(free, uint16(port))
		}
	}
	return free, nil
}
