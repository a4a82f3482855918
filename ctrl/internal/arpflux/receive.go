package arpflux

import (
	"context"
	"errors"
	"math/bits"
	"slices"

	"github.com/mdlayher/socket"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
)

// listen receives ARP on all interfaces.
func listen() (*socket.Conn, error) {
	conn, err := socket.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0, "arp", nil)
	if err != nil {
		return nil, err
	}
	if err := conn.Bind(&unix.SockaddrLinklayer{Protocol: bits.ReverseBytes16(unix.ETH_P_ARP)}); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// receive finds the cards that share a network with a watched one, whatever their addresses: its
// broadcasts arrive on them.
func (c *Corrector) receive(ctx context.Context) {
	for {
		_, from, err := c.arp.Recvfrom(ctx, make([]byte, 1), 0)
		if err != nil { // on all interfaces, only closing it does that
			return
		}
		sender, ok := from.(*unix.SockaddrLinklayer)
		if !ok || sender.Pkttype != unix.PACKET_BROADCAST {
			continue
		}
		isSender := func(l nexthop.Link) bool { return l.MAC == [6]byte(sender.Addr[:]) }
		if !slices.ContainsFunc(c.host.Load().Links, isSender) {
			continue
		}
		select {
		case c.sameNetwork <- sender.Ifindex:
		case <-ctx.Done():
		}
	}
}
