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
	return nl.Subscribe(unix.NETLINK_ROUTE,
		unix.RTNLGRP_LINK, unix.RTNLGRP_NEIGH,
		unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR,
		unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE,
		unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV6_RULE,
		// Routes that go with a nexthop object, or die with a carrier by a sysctl, send no event of their own.
		unix.RTNLGRP_NEXTHOP, unix.RTNLGRP_IPV4_NETCONF, unix.RTNLGRP_IPV6_NETCONF)
}

func listen(ctx context.Context, socket *nl.NetlinkSocket, events chan<- event) {
	addrs := make(addresses)
	for ctx.Err() == nil {
		var batch []event
		messages, _, err := socket.Receive()
		if err != nil { // the socket overflowed, and events were lost
			batch = append(batch, event{})
			clear(addrs)
		}
		for _, m := range messages {
			var e event
			switch t := m.Header.Type; t {
			case unix.RTM_NEWNEIGH, unix.RTM_DELNEIGH:
				e.neighbour, _ = netlink.NeighDeserialize(m.Data)
				e.deleted = t == unix.RTM_DELNEIGH
			case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
				e.route = routeDestination(m.Data)
			case unix.RTM_NEWADDR, unix.RTM_DELADDR:
				changed := addrs.note(m.Data, t == unix.RTM_DELADDR)
				if !changed {
					continue
				}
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

// addresses holds the last that was heard of each, so that a renewal of its lifetime costs no lookups.
type addresses map[address]unix.IfAddrmsg

type address struct {
	ifindex     uint32
	local, peer string
}

// note records a message, and reports whether it tells of a change.
func (a addresses) note(message []byte, deleted bool) bool {
	header := nl.DeserializeIfAddrmsg(message)
	attributes, _ := nl.ParseRouteAttrAsMap(message[header.Len():])
	key := address{header.Index, string(attributes[unix.IFA_LOCAL].Value), string(attributes[unix.IFA_ADDRESS].Value)}
	last, known := a[key]
	a[key] = header.IfAddrmsg
	if deleted {
		delete(a, key)
	}
	return deleted || !known || last != header.IfAddrmsg
}

// routeDestination is invalid for a default route.
func routeDestination(message []byte) netip.Prefix {
	header := nl.DeserializeRtMsg(message)
	attributes, _ := nl.ParseRouteAttrAsMap(message[header.Len():])
	addr, _ := netip.AddrFromSlice(attributes[unix.RTA_DST].Value)
	return netip.PrefixFrom(addr, int(header.Dst_len))
}
