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

// This file decides, and knows nothing of GoBGP.

// A family indexes what there is one of for IPv4 and one for IPv6.
func family(addr netip.Addr) int {
	if addr.Is4() {
		return 0
	}
	return 1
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

		n.LocalASN, n.hops = cmp.Or(p.LocalASN, s.ASN), s.nextHops(p)
		if _, n.local = s.linkOf(p.Addr); !n.local.IsValid() {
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
	if offer(local); link == nil {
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
	case s.RouterID.IsValid() || own[0].IsValid():
		return cmp.Or(s.RouterID, own[0]), nil
	case own[1].IsValid():
		sum := crc32.ChecksumIEEE(own[1].AsSlice())
		return netip.AddrFrom4([4]byte{byte(sum>>24)%126 + 1, byte(sum >> 16), byte(sum >> 8), byte(sum)}), nil
	}
	return netip.Addr{}, errors.New("no interface has a link and an address to take as the router id; add one, or set bgp.routerId")
}

// An advert is what is said of one prefix, and to whom.
type advert struct {
	communities []model.Community
	localPref   uint32
	// to is nil for all peers, those that come later included. An advert that is for none does not exist.
	to []netip.Addr
}

func (a advert) equal(b advert) bool {
	return a.localPref == b.localPref && slices.Equal(a.communities, b.communities) && slices.Equal(a.to, b.to)
}

func includes(list []netip.Addr, peer netip.Addr) bool {
	return len(list) == 0 || slices.Contains(list, peer)
}

// So many fit any UPDATE message, beside the tags and the longest path.
const mostCommunities = 256

// adverts returns all that is to be said to peers, which are sorted.
func (s *State) adverts(peers []netip.Addr) map[netip.Prefix]advert {
	all := make(map[netip.Prefix]advert, len(s.Routes))
	add := func(prefix netip.Prefix, own []model.Community, everybody bool, hears func(netip.Addr) bool) {
		a := advert{communities: slices.Concat(s.Communities, own), localPref: s.LocalPref}
		a.communities = a.communities[:min(len(a.communities), mostCommunities)]
		if s.Draining { // RFC 8326
			a.communities, a.localPref = append(a.communities, model.GracefulShutdown), 0
		}
		slices.SortFunc(a.communities, model.Community.Compare)
		if a.communities = slices.Compact(a.communities); !everybody {
			a.to = slices.DeleteFunc(slices.Clone(peers), func(peer netip.Addr) bool { return !hears(peer) })
		}
		if everybody || len(a.to) > 0 {
			all[prefix] = a
		}
	}

	// Who may hear of some address within each aggregate. The zero address stands for everybody.
	fed := make([]map[netip.Addr]bool, len(s.Aggregates))
	for addr, route := range s.Routes {
		var covers []model.Aggregate
		for i, a := range s.Aggregates {
			if !a.Prefix.Contains(addr) {
				continue
			}
			if fed[i] == nil {
				fed[i] = make(map[netip.Addr]bool)
			}
			fed[i][netip.Addr{}] = fed[i][netip.Addr{}] || len(route.Peers) == 0
			for _, peer := range route.Peers {
				fed[i][peer] = true
			}
			if a.SuppressSpecifics {
				covers = append(covers, a)
			}
		}
		add(netip.PrefixFrom(addr, addr.BitLen()), route.Communities, len(route.Peers) == 0 && len(covers) == 0, func(peer netip.Addr) bool {
			return includes(route.Peers, peer) && !slices.ContainsFunc(covers, func(a model.Aggregate) bool { return includes(a.Peers, peer) })
		})
	}
	for i, a := range s.Aggregates {
		open := fed[i][netip.Addr{}]
		add(a.Prefix, a.Communities, open && len(a.Peers) == 0, func(peer netip.Addr) bool { return includes(a.Peers, peer) && (open || fed[i][peer]) })
	}
	return all
}
