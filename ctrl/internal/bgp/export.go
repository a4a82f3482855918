package bgp

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

// GoBGP has one table and one export policy for all peers. So a route that is for some
// carries their tags, as extended communities which the policy matches and strips.
// A route and its list of peers then change in one step.
const (
	tagAS      = 1
	limitedTag = 0 // is on every such route

	exportPolicy = "export"
	importPolicy = "import"
)

// An export is what the policy does for one session.
type export struct {
	tag     uint32
	hops    [2]netip.Addr
	asn     uint32
	prepend int
}

func tagSet(tag uint32) *api.DefinedSet {
	return &api.DefinedSet{
		DefinedType: api.DefinedType_DEFINED_TYPE_EXT_COMMUNITY,
		Name:        fmt.Sprint("tag ", tag),
		List:        []string{fmt.Sprintf("rt:%d:%d", tagAS, tag)},
	}
}

func neighbourSet(addr netip.Addr) *api.DefinedSet {
	return &api.DefinedSet{
		DefinedType: api.DefinedType_DEFINED_TYPE_NEIGHBOR,
		Name:        addr.String(),
		List:        []string{netip.PrefixFrom(addr, addr.BitLen()).String()},
	}
}

// policies lets nothing learned into the table, so that it can neither displace a route of ours nor be announced.
func (s *server) policies() *api.SetPoliciesRequest {
	in := &api.Policy{Name: importPolicy, Statements: []*api.Statement{{
		Name:       "own",
		Conditions: &api.Conditions{RouteType: api.Conditions_ROUTE_TYPE_LOCAL},
		Actions:    &api.Actions{RouteAction: api.RouteAction_ROUTE_ACTION_ACCEPT},
	}}}
	out := &api.Policy{Name: exportPolicy}
	limited := tagSet(limitedTag)
	sets := []*api.DefinedSet{limited}
	for addr, sess := range s.sessions {
		peer := neighbourSet(addr)
		own := tagSet(sess.tag)
		sets = append(sets, peer, own)
		forAll := &api.MatchSet{Type: api.MatchSet_TYPE_INVERT, Name: limited.Name}
		forPeer := &api.MatchSet{Type: api.MatchSet_TYPE_ANY, Name: own.Name}
		for f, hop := range sess.hops {
			if !hop.IsValid() {
				continue
			}
			for _, tags := range []*api.MatchSet{forAll, forPeer} {
				out.Statements = append(out.Statements, &api.Statement{
					Name: fmt.Sprint(len(out.Statements)),
					Conditions: &api.Conditions{
						NeighborSet:     &api.MatchSet{Type: api.MatchSet_TYPE_ANY, Name: peer.Name},
						AfiSafiIn:       []*api.Family{families[f]},
						ExtCommunitySet: tags,
					},
					Actions: sess.exportActions(hop),
				})
			}
		}
	}
	return &api.SetPoliciesRequest{DefinedSets: sets, Policies: []*api.Policy{out, in}}
}

// exportActions set the next hop, strip the tags, and prepend.
func (s *session) exportActions(hop netip.Addr) *api.Actions {
	actions := &api.Actions{
		RouteAction:  api.RouteAction_ROUTE_ACTION_ACCEPT,
		Nexthop:      &api.NexthopAction{Address: hop.String()},
		ExtCommunity: &api.CommunityAction{Type: api.CommunityAction_TYPE_REPLACE},
	}
	if s.Prepend > 0 {
		actions.AsPrepend = &api.AsPrependAction{Asn: s.LocalASN, Repeat: uint32(s.Prepend)}
	}
	return actions
}

func (s *server) assignPolicies() error {
	assign := func(name string, direction api.PolicyDirection) error {
		return s.SetPolicyAssignment(s.ctx, &api.SetPolicyAssignmentRequest{Assignment: &api.PolicyAssignment{
			Name:          "global",
			Direction:     direction,
			Policies:      []*api.Policy{{Name: name}},
			DefaultAction: api.RouteAction_ROUTE_ACTION_REJECT,
		}})
	}
	return errors.Join(
		s.SetPolicies(s.ctx, s.policies()),
		assign(importPolicy, api.PolicyDirection_POLICY_DIRECTION_IMPORT),
		assign(exportPolicy, api.PolicyDirection_POLICY_DIRECTION_EXPORT))
}

func tagCommunity(tag uint32) wire.ExtendedCommunityInterface {
	return wire.NewTwoOctetAsSpecificExtended(wire.EC_SUBTYPE_ROUTE_TARGET, tagAS, tag, true)
}

// setExports sends all routes again to the peers whose part of the policy has changed.
func (s *server) setExports() error {
	changed := make(map[*session]export)
	for _, sess := range s.sessions {
		if next := (export{sess.tag, sess.hops, sess.LocalASN, sess.Prepend}); next != sess.exported {
			changed[sess] = next
		}
	}
	if len(changed) == 0 {
		return nil
	}
	if err := s.SetPolicies(s.ctx, s.policies()); err != nil {
		return fmt.Errorf("set the export policy: %w", err)
	}
	for sess, next := range changed {
		if sess.started {
			resend := &api.ResetPeerRequest{
				Address:   sess.Addr.String(),
				Soft:      true,
				Direction: api.ResetPeerRequest_DIRECTION_OUT,
			}
			if err := s.ResetPeer(s.ctx, resend); err != nil {
				return fmt.Errorf("send the routes to %s again: %w", sess.Addr, err)
			}
		}
		sess.exported = next
	}
	return nil
}

// setAdverts adds before it withdraws, so that an aggregate and its specifics hand over without a gap.
func (s *server) setAdverts(next map[netip.Prefix]advert) error {
	var added, withdrawn []*apiutil.Path
	for prefix, a := range next {
		if old, known := s.adverts[prefix]; !known || !old.equal(a) {
			added = append(added, s.path(prefix, a))
		}
	}
	for prefix := range s.adverts {
		if _, stays := next[prefix]; !stays {
			withdrawn = append(withdrawn, s.path(prefix, advert{}))
		}
	}
	if len(added) > 0 {
		if _, err := s.AddPath(apiutil.AddPathRequest{Paths: added}); err != nil {
			return fmt.Errorf("announce: %w", err)
		}
	}
	if len(withdrawn) > 0 {
		if err := s.DeletePath(apiutil.DeletePathRequest{Paths: withdrawn}); err != nil {
			return fmt.Errorf("withdraw: %w", err)
		}
	}
	s.adverts = next
	s.count()
	return nil
}

// count works out how many routes each session is sent.
func (s *server) count() {
	var toAll [2]int
	for _, sess := range s.sessions {
		sess.advertised = [2]int{}
	}
	for prefix, a := range s.adverts {
		if a.to == nil {
			toAll[family(prefix.Addr())]++
		}
		for _, peer := range a.to {
			s.sessions[peer].advertised[family(prefix.Addr())]++
		}
	}
	for _, sess := range s.sessions {
		sess.advertised[ipv4] += toAll[ipv4]
		sess.advertised[ipv6] += toAll[ipv6]
	}
}

var wireFamilies = [2]wire.Family{wire.RF_IPv4_UC, wire.RF_IPv6_UC}

// path leaves the next hop to the policy.
func (s *server) path(prefix netip.Prefix, a advert) *apiutil.Path {
	f := family(prefix.Addr())
	nlri, _ := wire.NewIPAddrPrefix(prefix) // fails only for the zero prefix
	unspecified := [2]netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}
	hop, _ := wire.NewPathAttributeNextHop(unspecified[f])
	attributes := []wire.PathAttributeInterface{
		wire.NewPathAttributeOrigin(wire.BGP_ORIGIN_ATTR_TYPE_IGP),
		hop,
		wire.NewPathAttributeLocalPref(a.localPref),
	}

	var (
		standard []uint32
		large    []*wire.LargeCommunity
	)
	for _, c := range a.communities {
		if c.Large {
			large = append(large, wire.NewLargeCommunity(c.ASN, c.Function, c.Value))
		} else {
			standard = append(standard, c.ASN<<16|c.Value)
		}
	}
	if len(standard) > 0 {
		attributes = append(attributes, wire.NewPathAttributeCommunities(standard))
	}
	if len(large) > 0 {
		attributes = append(attributes, wire.NewPathAttributeLargeCommunities(large))
	}
	if a.to != nil {
		tags := []wire.ExtendedCommunityInterface{tagCommunity(limitedTag)}
		for _, peer := range a.to {
			tags = append(tags, tagCommunity(s.sessions[peer].tag))
		}
		attributes = append(attributes, wire.NewPathAttributeExtendedCommunities(tags))
	}
	return &apiutil.Path{Family: wireFamilies[f], Nlri: nlri, Attrs: attributes}
}
