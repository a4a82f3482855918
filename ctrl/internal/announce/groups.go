package announce

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/mdlayher/ndp"
	"golang.org/x/sys/unix"
)

// groups keeps a link in the solicited-node groups of its addresses. Without
// that, network cards and snooping switches filter the solicitations out.
type groups struct {
	ifindex int
	sockets []int              // each holds only as many groups as net.core.optmem_max allows
	joined  map[netip.Addr]int // to the socket that holds it
}

func (g *groups) set(addrs map[netip.Addr]int) error {
	wanted := make(map[netip.Addr]bool)
	for addr := range addrs {
		if group, err := ndp.SolicitedNodeMulticast(addr); err == nil { // an IPv4 address has none
			wanted[group] = true
		}
	}
	for group, socket := range g.joined {
		if !wanted[group] {
			_ = g.membership(socket, unix.IPV6_LEAVE_GROUP, group) // at worst, we hear too much
			delete(g.joined, group)
		}
	}
	for group := range wanted {
		if _, ok := g.joined[group]; !ok {
			if err := g.join(group); err != nil {
				return fmt.Errorf("join %s: %w", group, err)
			}
		}
	}
	return nil
}

func (g *groups) join(group netip.Addr) error {
	if g.joined == nil {
		g.joined = make(map[netip.Addr]int)
	}
	for i := 0; ; i++ {
		fresh := i == len(g.sockets)
		if fresh {
			socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
			if err != nil {
				return err
			}
			g.sockets = append(g.sockets, socket)
		}
		err := g.membership(g.sockets[i], unix.IPV6_JOIN_GROUP, group)
		if err == nil {
			g.joined[group] = g.sockets[i]
		}
		if fresh || !errors.Is(err, unix.ENOMEM) {
			return err
		}
	}
}

func (g *groups) membership(socket, change int, group netip.Addr) error {
	request := &unix.IPv6Mreq{Multiaddr: group.As16(), Interface: uint32(g.ifindex)}
	return unix.SetsockoptIPv6Mreq(socket, unix.IPPROTO_IPV6, change, request)
}

func (g *groups) close() error {
	var errs []error
	for _, socket := range g.sockets {
		errs = append(errs, unix.Close(socket))
	}
	return errors.Join(errs...)
}
