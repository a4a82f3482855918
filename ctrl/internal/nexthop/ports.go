package nexthop

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"os"
	"strings"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/ctrl/internal/reserve"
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
	// Outside counts the ports that are neither ephemeral nor reserved. Unlike Free, it changes only with the settings.
	Outside int
	// Low is the start of the ephemeral range.
	Low uint16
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

func (s *portSet) first() uint16 {
	for i, word := range s {
		if word != 0 {
			return uint16(64*i + bits.TrailingZeros64(word))
		}
	}
	return 0
}

// addUDPSockets adds the ports of a family's sockets, but for those bound to lo, which hear nothing from the network.
// The kernel does that filtering, since the thousands that hold reserved ports are among them.
func (s *portSet) addUDPSockets(family uint8) {
	// These are from linux/inet_diag.h.
	const (
		requestLen   = 56 // of inet_diag_req_v2
		statesAt     = 4  // in that
		sourcePortAt = 4  // in inet_diag_msg
		bytecodeAttr = 1  // INET_DIAG_REQ_BYTECODE
		jump         = 1  // INET_DIAG_BC_JMP
		onDevice     = 9  // INET_DIAG_BC_DEV_COND
	)
	header := make([]byte, requestLen)
	header[0] = family
	header[1] = unix.IPPROTO_UDP
	binary.NativeEndian.PutUint32(header[statesAt:], math.MaxUint32)

	// An instruction says how far to go if it holds, and if not. The end accepts a socket, and beyond it rejects.
	filter := binary.NativeEndian.AppendUint16([]byte{onDevice, 8}, 12)
	filter = binary.NativeEndian.AppendUint32(filter, reserve.Loopback)
	filter = binary.NativeEndian.AppendUint16(append(filter, jump, 4), 8)

	request := nl.NewNetlinkRequest(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP)
	request.AddRawData(header)
	request.AddRawData(nl.NewRtAttr(bytecodeAttr, filter).Serialize())
	// A kernel without udp_diag lists none.
	sockets, _ := request.Execute(unix.NETLINK_INET_DIAG, nl.SOCK_DIAG_BY_FAMILY)
	for _, socket := range sockets {
		s.add(int(binary.BigEndian.Uint16(socket[sourcePortAt:])))
	}
}

// readPorts updates w.ports, and reports whether they may have changed.
func (w *Watcher) readPorts() (bool, error) {
	var use portUse
	err := errors.Join(use.local.read("ip_local_port_range"), use.reserved.read("ip_local_reserved_ports"))
	if err != nil {
		return false, fmt.Errorf("find free ports: %w", err)
	}
	use.bound.addUDPSockets(unix.AF_INET)
	use.bound.addUDPSockets(unix.AF_INET6)
	if use == w.portUse {
		return false, nil
	}

	w.portUse = use
	w.ports = Ports{Low: use.local.first()}
	for port := firstUnprivileged; port < 1<<16; port++ {
		switch {
		case use.reserved.has(port):
		case use.local.has(port):
			w.ports.Ephemeral = append(w.ports.Ephemeral, uint16(port))
		case use.bound.has(port):
			w.ports.Outside++
		default:
			w.ports.Outside++
			w.ports.Free = append(w.ports.Free, uint16(port))
		}
	}
	return true, nil
}
