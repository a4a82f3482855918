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

// A channel is one family on one link.
type channel struct {
	ifindex int
	ipv6    bool
}

// A socket never blocks, so that one goroutine can read all that has come before it trusts a timer.
type socket struct {
	channel
	fd int
}

func openSocket(c channel) (s socket, err error) {
	family, level := unix.AF_INET, unix.IPPROTO_IP
	options := map[int]int{unix.IP_TTL: linkHops, unix.IP_MULTICAST_TTL: linkHops, unix.IP_MULTICAST_LOOP: 0, unix.IP_TOS: trafficClass}
	if c.ipv6 {
		family, level = unix.AF_INET6, unix.IPPROTO_IPV6
		options = map[int]int{
			unix.IPV6_UNICAST_HOPS: linkHops, unix.IPV6_MULTICAST_HOPS: linkHops, unix.IPV6_MULTICAST_LOOP: 0, unix.IPV6_TCLASS: trafficClass,
			unix.IPV6_CHECKSUM: checksumAt, unix.IPV6_RECVHOPLIMIT: 1,
		}
	}
	s.channel = c
	if s.fd, err = unix.Socket(family, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol); err != nil {
		return s, fmt.Errorf("open a raw socket: %w", err)
	}
	err = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, c.ifindex)
	for option, value := range options {
		err = errors.Join(err, unix.SetsockoptInt(s.fd, level, option, value))
	}
	if c.ipv6 {
		err = errors.Join(err, unix.SetsockoptIPv6Mreq(s.fd, level, unix.IPV6_JOIN_GROUP, &unix.IPv6Mreq{Multiaddr: allRouters6.As16(), Interface: uint32(c.ifindex)}))
	} else {
		err = errors.Join(err, unix.SetsockoptIPMreqn(s.fd, level, unix.IP_ADD_MEMBERSHIP, &unix.IPMreqn{Multiaddr: allRouters4.As4(), Ifindex: int32(c.ifindex)}))
	}
	if err != nil {
		s.close()
		return s, fmt.Errorf("set up a raw socket: %w", err)
	}
	return s, nil
}

func (s socket) close() { _ = unix.Close(s.fd) }

func (s socket) send(b []byte, e envelope) error {
	if s.ipv6 {
		source := &ipv6.ControlMessage{Src: e.from.AsSlice(), IfIndex: s.ifindex}
		return unix.Sendmsg(s.fd, b, source.Marshal(), &unix.SockaddrInet6{Addr: e.to.As16(), ZoneId: uint32(s.ifindex)}, 0)
	}
	source := &ipv4.ControlMessage{Src: e.from.AsSlice(), IfIndex: s.ifindex}
	return unix.Sendmsg(s.fd, b, source.Marshal(), &unix.SockaddrInet4{Addr: e.to.As4()}, 0)
}

// receive returns false if no packet waits.
func (s socket) receive(buffer []byte) (payload []byte, e envelope, ok bool) {
	var control [64]byte
	n, controls, _, from, err := unix.Recvmsg(s.fd, buffer, control[:], 0)
	if err != nil {
		return nil, e, false
	}
	if sender, is6 := from.(*unix.SockaddrInet6); is6 {
		var header ipv6.ControlMessage
		_ = header.Parse(control[:controls]) // or else the hop limit stays zero
		return buffer[:n], envelope{from: netip.AddrFrom16(sender.Addr), hops: header.HopLimit}, true
	}
	header, err := ipv4.ParseHeader(buffer[:n])
	if err != nil {
		return nil, e, true
	}
	return buffer[header.Len:n], envelope{netip.AddrFrom4([4]byte(header.Src.To4())), netip.AddrFrom4([4]byte(header.Dst.To4())), header.TTL}, true
}
