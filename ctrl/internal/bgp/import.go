package bgp

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weir-lb/weir/ctrl/model"
)

// imports paces the reading of what peers have sent, each of which costs their whole table.
type imports struct {
	stale bool
	next  time.Time
}

// An offer is one peer's route.
type offer struct {
	model.Route
	length int // of its AS path
}

// learn hands on, all the routes that imports allow: first those with the shortest path, and then those from the lowest peer.
func (s *server) learn(use func([]model.Route, []netip.Addr)) error {
	began := time.Now()
	if s.imports.stale = s.diary.heard.Swap(false) || s.imports.stale; !s.imports.stale || began.Before(s.imports.next) {
		return nil
	}
	var offers []offer
	peers := s.peers()
	for _, addr := range peers {
		one := s.sessions[addr]
		one.imported = 0
		for _, f := range wireFamilies {
			if len(one.Import) == 0 || !one.started {
				break
			}
			request := apiutil.ListPathRequest{TableType: api.TableType_TABLE_TYPE_ADJ_IN, Name: addr.String(), Family: f}
			if err := s.ListPath(request, func(nlri wire.NLRI, paths []*apiutil.Path) {
				if o, ok := one.allows(nlri, paths); ok {
					offers, one.imported = append(offers, o), one.imported+1
				}
			}); err != nil {
				return fmt.Errorf("read the routes of %s: %w", addr, err)
			}
		}
	}

	var routes []model.Route
	slices.SortStableFunc(offers, func(a, b offer) int { return a.length - b.length })
	for _, o := range offers {
		routes = append(routes, o.Route)
	}
	use(routes, peers)
	s.imports = imports{next: time.Now().Add(4 * time.Since(began))}
	return nil
}

// A wider route would be the default one in all but name.
const widest = 8

func (s *session) allows(nlri wire.NLRI, paths []*apiutil.Path) (o offer, ok bool) {
	unicast, ok := nlri.(*wire.IPAddrPrefix)
	if !ok || len(paths) == 0 {
		return o, false
	}
	o.Prefix = unicast.Prefix.Masked()
	if o.Prefix.Bits() < widest || !slices.ContainsFunc(s.Import, func(p netip.Prefix) bool { return p.Bits() <= o.Prefix.Bits() && p.Contains(o.Prefix.Addr()) }) {
		return o, false
	}
	for _, attribute := range paths[0].Attrs {
		switch a := attribute.(type) {
		case *wire.PathAttributeNextHop:
			o.Via = a.Value
		case *wire.PathAttributeMpReachNLRI:
			o.Via = a.Nexthop
		case *wire.PathAttributeAsPath:
			for _, segment := range a.Value {
				if o.length += segment.ASLen(); slices.Contains(segment.GetAS(), s.LocalASN) {
					return o, false // it has been here before
				}
			}
		}
	}
	return o, o.Valid()
}
