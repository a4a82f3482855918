package reserve

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/ctrl/model"
)

// Loopback is the ifindex of lo, in every network namespace. The UDP sockets are bound to it.
const Loopback = 1

// hold returns a socket that keeps the kernel from picking a port, on any address of either family.
// It is a bare descriptor, since nothing is ever read from it.
func hold(protocol model.Protocol, port uint16) (int, error) {
	kind := unix.SOCK_STREAM | unix.SOCK_CLOEXEC
	if protocol == model.UDP {
		kind = unix.SOCK_DGRAM | unix.SOCK_CLOEXEC
	}
	var addr unix.Sockaddr = &unix.SockaddrInet6{Port: int(port)}
	fd, err := unix.Socket(unix.AF_INET6, kind, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		addr = &unix.SockaddrInet4{Port: int(port)}
		fd, err = unix.Socket(unix.AF_INET, kind, 0)
	}
	if err != nil {
		return -1, err
	}
	if err := bind(fd, protocol, addr); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// bind sets the options that make room for others only afterwards, so that it fails if anyone has the port.
func bind(fd int, protocol model.Protocol, addr unix.Sockaddr) error {
	if _, ipv6 := addr.(*unix.SockaddrInet6); ipv6 {
		if err := unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0); err != nil {
			return err
		}
	}
	if err := unix.Bind(fd, addr); err != nil {
		return err
	}
	if protocol == model.TCP { // a server may still listen here: its clients do not come from a backend's port
		return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	// Datagrams from the network find the port closed, and the machine's own cannot pile up.
	return errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, Loopback),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 0))
}
