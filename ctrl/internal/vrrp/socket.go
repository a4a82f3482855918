package vrrp

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

var (
	allRouters4 = netip.MustParseAddr("224.0.0.18")
	allRouters6 = netip.MustParseAddr("ff02::12")
)

// Network control, as routers mark their own packets.
const trafficClass = 0xc0

// A socketKey is one family on one link.
type socketKey struct {
	ifindex int
	ipv6    bool
}

// A socket never blocks, so that one goroutine can read all that has come before it trusts a timer.
type socket struct {
	socketKey
	fd int
}

func openSocket(key socketKey) (socket, error) {
	family, setUp := unix.AF_INET, socket.setUpIPv4
	if key.ipv6 {
		family, setUp = unix.AF_INET6, socket.setUpIPv6
	}
	fd, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return socket{}, fmt.Errorf("open a raw socket: %w", err)
	}
	s := socket{key, fd}
	err = errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, key.ifindex), setUp(s))
	if err != nil {
		s.close()
		return socket{}, fmt.Errorf("set up a raw socket: %w", err)
	}
	return s, nil
}

func (s socket) setUpIPv4() error {
	set := func(option, value int) error { return unix.SetsockoptInt(s.fd, unix.IPPROTO_IP, option, value) }
	group := &unix.IPMreqn{Multiaddr: allRouters4.As4(), Ifindex: int32(s.ifindex)}
	return errors.Join(
		set(unix.IP_TTL, linkHops),
		set(unix.IP_MULTICAST_TTL, linkHops),
		set(unix.IP_MULTICAST_LOOP, 0),
		set(unix.IP_TOS, trafficClass),
		unix.SetsockoptIPMreqn(s.fd, unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, group))
}

func (s socket) setUpIPv6() error {
	set := func(option, value int) error { return unix.SetsockoptInt(s.fd, unix.IPPROTO_IPV6, option, value) }
	group := &unix.IPv6Mreq{Multiaddr: allRouters6.As16(), Interface: uint32(s.ifindex)}
	return errors.Join(
		set(unix.IPV6_UNICAST_HOPS, linkHops),
		set(unix.IPV6_MULTICAST_HOPS, linkHops),
		set(unix.IPV6_MULTICAST_LOOP, 0),
		set(unix.IPV6_TCLASS, trafficClass),
		set(unix.IPV6_CHECKSUM, checksumAt),
		set(unix.IPV6_RECVHOPLIMIT, 1),
		unix.SetsockoptIPv6Mreq(s.fd, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, group))
}

func (s socket) close() { _ = unix.Close(s.fd) }

func (s socket) send(b []byte, h ipHeader) error {
	if s.ipv6 {
		source := &ipv6.ControlMessage{Src: h.from.AsSlice(), IfIndex: s.ifindex}
		to := &unix.SockaddrInet6{Addr: h.to.As16(), ZoneId: uint32(s.ifindex)}
		return unix.Sendmsg(s.fd, b, source.Marshal(), to, 0)
	}
	source := &ipv4.ControlMessage{Src: h.from.AsSlice(), IfIndex: s.ifindex}
	return unix.Sendmsg(s.fd, b, source.Marshal(), &unix.SockaddrInet4{Addr: h.to.As4()}, 0)
}

// receive returns false if no packet waits.
func (s socket) receive(buffer []byte) (payload []byte, h ipHeader, ok bool) {
	var control [64]byte
	n, controls, _, from, err := unix.Recvmsg(s.fd, buffer, control[:], 0)
	if err != nil {
		return nil, h, false
	}
	if sender, is6 := from.(*unix.SockaddrInet6); is6 {
		var header ipv6.ControlMessage
		_ = header.Parse(control[:controls]) // or else the hop limit stays zero
		return buffer[:n], ipHeader{from: netip.AddrFrom16(sender.Addr), hops: header.HopLimit}, true
	}
	header, err := ipv4.ParseHeader(buffer[:n])
	if err != nil {
		return nil, h, true
	}
	h.from = netip.AddrFrom4([4]byte(header.Src.To4()))
	h.to = netip.AddrFrom4([4]byte(header.Dst.To4()))
	h.hops = header.TTL
	return buffer[header.Len:n], h, true
}
