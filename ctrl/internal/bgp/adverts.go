package bgp

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
)

// An advert is the attributes of one prefix's route, and the peers that get it.
type advert struct {
	communities []model.Community
	localPref   uint32
	// to is nil for all peers, including those that come later. It is never empty otherwise.
	to []netip.Addr
}

func (a advert) equal(b advert) bool {
	return a.localPref == b.localPref && slices.Equal(a.communities, b.communities) && slices.Equal(a.to, b.to)
}

// includes takes an empty list for all peers.
func includes(list []netip.Addr, peer netip.Addr) bool {
	return len(list) == 0 || slices.Contains(list, peer)
}

// So many fit any UPDATE message, beside the tags and the longest path.
const maxCommunities = 256

// contributors says which peers may get the route to some address within an aggregate.
type contributors struct {
	forAll bool
	peers  map[netip.Addr]bool
}

func (c *contributors) add(r Route) {
	c.forAll = c.forAll || len(r.Peers) == 0
	if c.peers == nil {
		c.peers = make(map[netip.Addr]bool)
	}
	for _, peer := range r.Peers {
		c.peers[peer] = true
	}
}

// adverts returns every route for peers, which are sorted.
func (s *State) adverts(peers []netip.Addr) map[netip.Prefix]advert {
	all := make(map[netip.Prefix]advert, len(s.Routes))
	add := func(prefix netip.Prefix, own []model.Community, forAll bool, gets func(peer netip.Addr) bool) {
		a := s.attributes(own)
		if !forAll {
			a.to = slices.DeleteFunc(slices.Clone(peers), func(peer netip.Addr) bool { return !gets(peer) })
		}
		if forAll || len(a.to) > 0 {
			all[prefix] = a
		}
	}

	within := make([]contributors, len(s.Aggregates))
	for addr, route := range s.Routes {
		var suppressors []model.Aggregate
		for i, a := range s.Aggregates {
			if !a.Prefix.Contains(addr) {
				continue
			}
			within[i].add(route)
			if a.SuppressSpecifics {
				suppressors = append(suppressors, a)
			}
		}
		forAll := len(route.Peers) == 0 && len(suppressors) == 0
		add(netip.PrefixFrom(addr, addr.BitLen()), route.Communities, forAll, func(peer netip.Addr) bool {
			suppressed := slices.ContainsFunc(suppressors, func(a model.Aggregate) bool { return includes(a.Peers, peer) })
			return includes(route.Peers, peer) && !suppressed
		})
	}
	for i, a := range s.Aggregates {
		c := within[i]
		add(a.Prefix, a.Communities, c.forAll && len(a.Peers) == 0, func(peer netip.Addr) bool {
			return includes(a.Peers, peer) && (c.forAll || c.peers[peer])
		})
	}
	return all
}

// attributes returns an advert for all peers, with the speaker's communities and a route's own.
func (s *State) attributes(own []model.Community) advert {
	communities := slices.Concat(s.Communities, own)
	communities = communities[:min(len(communities), maxCommunities)]
	localPref := s.LocalPref
	if s.Draining { // RFC 8326
		communities = append(communities, model.GracefulShutdown)
		localPref = 0
	}
	slices.SortFunc(communities, model.Community.Compare)
	return advert{communities: slices.Compact(communities), localPref: localPref}
}
