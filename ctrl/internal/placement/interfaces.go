package placement

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// advertLink returns the interface that a group names, or else that of the first of its addresses that is on
// one, or else the appliance's first.
func advertLink(spec model.VRRPGroup, host nexthop.Host) (nexthop.Link, error) {
	if spec.Interface != (model.Interface{}) {
		return findLink(spec.Interface, host)
	}
	for _, addr := range spec.AllAddrs() {
		if link, ok := linkWithSubnet(addr, host); ok {
			return link, nil
		}
	}
	if len(host.Links) == 0 {
		return nexthop.Link{}, nil
	}
	return host.Links[0], nil
}

// homeOf returns the interface of addr, which has index i among all of a group's. Main carries the adverts.
func homeOf(spec model.VRRPGroup, i int, addr netip.Addr, main nexthop.Link, host nexthop.Host) (nexthop.Link, error) {
	virtual := i < len(spec.Addrs)
	if virtual && spec.Addrs[i].Interface != (model.Interface{}) {
		return findLink(spec.Addrs[i].Interface, host)
	}
	if virtual && spec.Interface != (model.Interface{}) {
		return main, nil
	}
	if link, ok := linkWithSubnet(addr, host); ok {
		return link, nil
	}
	return main, nil
}

func findLink(want model.Interface, host nexthop.Host) (nexthop.Link, error) {
	inNetwork := func(p netip.Prefix) bool { return want.Network.Contains(p.Addr()) }
	for _, link := range slices.Concat(host.Links, host.Others) {
		byNetwork := slices.ContainsFunc(slices.Concat(link.Addrs, link.Lost), inNetwork)
		byRoute := want.DefaultRoute && link.Ifindex == host.DefaultIfindex
		if link.Name == want.Name || byNetwork || byRoute {
			return link, nil
		}
	}
	switch {
	case want.DefaultRoute:
		return nexthop.Link{}, errors.New("the machine has no default route; see 'ip route'")
	case want.Name == "":
		return nexthop.Link{}, fmt.Errorf("no interface has an address in %s; see 'ip address'", want.Network)
	}
	return nexthop.Link{}, fmt.Errorf("the machine has no interface %q; see 'ip link'", want.Name)
}

// linkWithSubnet returns the interface on which addr would be a neighbour.
func linkWithSubnet(addr netip.Addr, host nexthop.Host) (nexthop.Link, bool) {
	if addr.IsLinkLocalUnicast() {
		return nexthop.Link{}, false
	}
	hasNeighbour := func(p netip.Prefix) bool { return p.Contains(addr) && p.Addr() != addr }
	for _, link := range slices.Concat(host.Links, host.Others) {
		if slices.ContainsFunc(link.Subnets(), hasNeighbour) {
			return link, true
		}
	}
	return nexthop.Link{}, false
}
