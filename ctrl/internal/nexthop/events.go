package nexthop

import (
	"context"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// An event is news of one neighbour, or else a reason to read everything again.
type event struct {
	neighbour *netlink.Neigh
	deleted   bool
	route     netip.Prefix // if valid, no path outside it has changed
}

func subscribe() (*nl.NetlinkSocket, error) {
	return nl.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_LINK, unix.RTNLGRP_NEIGH, unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR,
		unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE, unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV6_RULE)
}

func listen(ctx context.Context, socket *nl.NetlinkSocket, events chan<- event) {
	for ctx.Err() == nil {
		var batch []event
		messages, _, err := socket.Receive()
		if err != nil { // the socket overflowed, and events were lost
			batch = append(batch, event{})
		}
		for _, m := range messages {
			var e event
			switch t := m.Header.Type; t {
			case unix.RTM_NEWNEIGH, unix.RTM_DELNEIGH:
				e.neighbour, _ = netlink.NeighDeserialize(m.Data)
				e.deleted = t == unix.RTM_DELNEIGH
			case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
				e.route = destination(m.Data)
			}
			batch = append(batch, e)
		}
		for _, e := range batch {
			select {
			case events <- e:
			case <-ctx.Done():
			}
		}
	}
}

// destination is invalid for a default route.
func destination(message []byte) netip.Prefix {
	header := nl.DeserializeRtMsg(message)
	attributes, _ := nl.ParseRouteAttrAsMap(message[header.Len():])
	addr, _ := netip.AddrFromSlice(attributes[unix.RTA_DST].Value)
	return netip.PrefixFrom(addr, int(header.Dst_len))
}
