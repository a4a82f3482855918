package bgp

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
)

// This file and adverts.go are pure functions of a State, and know nothing of GoBGP.

// These index the arrays that have an element for each family.
const (
	ipv4 = iota
	ipv6
)

func family(addr netip.Addr) int {
	if addr.Is4() {
		return ipv4
	}
	return ipv6
}

var familyNames = [2]string{"IPv4", "IPv6"}

// A neighbour is a peer as this machine can speak to it.
type neighbour struct {
	model.Peer
	wantsBFD bool // and has none if it is off the link
	hops     [2]netip.Addr
	local    netip.Addr // our address in its subnet, if it is on the link
}

// neighbours has an entry for each of the state's peers. Those without a Refusal have distinct addresses.
func (s *State) neighbours() (list []neighbour) {
	first := make(map[netip.Addr]string)
	for _, p := range s.Peers {
		n := neighbour{Peer: p, wantsBFD: p.BFD != model.BFD{}}
		origin, taken := first[p.Addr]
		switch problems := p.Validate(s.ASN); {
		case s.ASN == 0:
			n.Refusal = "BGP is off; set bgp.asn in the appliance's file"
		case taken:
			n.Refusal = origin + " has this address, and comes first; remove one of the two"
		case len(first) >= model.MaxPeers:
			n.Refusal = fmt.Sprintf("the appliance has %d peers, which is the most", model.MaxPeers)
		case n.Refusal == "" && len(problems) > 0:
			n.Refusal = problems[0].Error()
		}
		if !taken {
			first[p.Addr] = cmp.Or(p.Origin, "the file")
		}

		n.LocalASN = cmp.Or(p.LocalASN, s.ASN)
		n.hops = s.nextHops(p)
		_, n.local = s.linkOf(p.Addr)
		if !n.local.IsValid() {
			n.BFD = model.BFD{}
		}
		list = append(list, n)
	}
	return list
}

// linkOf returns the addresses of a peer's link, and ours in its subnet. Both are zero for a distant peer.
func (s *State) linkOf(peer netip.Addr) ([]netip.Prefix, netip.Addr) {
	for _, link := range s.Links {
		if i := slices.IndexFunc(link.Addrs, func(p netip.Prefix) bool { return p.Contains(peer) }); i >= 0 {
			return link.Addrs, link.Addrs[i].Addr()
		}
	}
	return nil, netip.Addr{}
}

// live returns the addresses of the links that are up.
func (s *State) live() (addrs []netip.Prefix) {
	for _, link := range s.Links {
		if link.Up {
			addrs = append(addrs, link.Addrs...)
		}
	}
	return addrs
}

func (s *State) has(addr netip.Addr) bool {
	return slices.ContainsFunc(s.Links, func(l Link) bool {
		return slices.ContainsFunc(l.Addrs, func(p netip.Prefix) bool { return p.Addr() == addr })
	})
}

// nextHops are addresses of the interfaces that take traffic, even if the session goes through another.
func (s *State) nextHops(p model.Peer) [2]netip.Addr {
	hops := [2]netip.Addr{s.IPv4NextHop, s.IPv6NextHop}
	offer := func(addr netip.Addr) {
		if model.Routable(addr) {
			hops[family(addr)] = cmp.Or(hops[family(addr)], addr)
		}
	}
	offer(p.Source)
	link, local := s.linkOf(p.Addr)
	offer(local)
	if link == nil {
		link = s.live()
	}
	for _, own := range link {
		offer(own.Addr())
	}
	return hops
}

// routerID only has to differ from those of the others in the AS (RFC 6286), so an IPv6 address can give one too.
func (s *State) routerID() (netip.Addr, error) {
	own := s.nextHops(model.Peer{})
	switch {
	case s.RouterID.IsValid() || own[ipv4].IsValid():
		return cmp.Or(s.RouterID, own[ipv4]), nil
	case own[ipv6].IsValid():
		sum := crc32.ChecksumIEEE(own[ipv6].AsSlice())
		return netip.AddrFrom4([4]byte{byte(sum>>24)%126 + 1, byte(sum >> 16), byte(sum >> 8), byte(sum)}), nil
	}
	return netip.Addr{}, errors.New("no interface has a link and an address to take as the router id; " +
		"add one, or set bgp.routerId")
}
