package bgp

import (
	"fmt"
	"maps"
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
	via    netip.Addr
	length int // of its AS path
}

// learn hands on, for each prefix that an import allows, the route with the shortest path, and then from the lowest peer.
func (s *server) learn(use func([]model.Route, []netip.Addr)) error {
	began := time.Now()
	if s.imports.stale = s.diary.heard.Swap(false) || s.imports.stale; !s.imports.stale || began.Before(s.imports.next) {
		return nil
	}
	best, peers := make(map[netip.Prefix]offer), s.peers()
	for _, addr := range peers {
		one := s.sessions[addr]
		one.imported = 0
		for _, f := range wireFamilies {
			if len(one.Import) == 0 || !one.started {
				break
			}
			request := apiutil.ListPathRequest{TableType: api.TableType_TABLE_TYPE_ADJ_IN, Name: addr.String(), Family: f}
			if err := s.ListPath(request, func(nlri wire.NLRI, paths []*apiutil.Path) { one.consider(nlri, paths, best) }); err != nil {
				return fmt.Errorf("read the routes of %s: %w", addr, err)
			}
		}
	}

	var routes []model.Route
	for _, prefix := range slices.SortedFunc(maps.Keys(best), netip.Prefix.Compare) {
		routes = append(routes, model.Route{Prefix: prefix, Via: best[prefix].via})
	}
	use(routes, peers)
	s.imports = imports{next: time.Now().Add(4 * time.Since(began))}
	return nil
}

// A wider route would be the default one in all but name.
const widest = 8

func (s *session) consider(nlri wire.NLRI, paths []*apiutil.Path, best map[netip.Prefix]offer) {
	unicast, ok := nlri.(*wire.IPAddrPrefix)
	if !ok || len(paths) == 0 {
		return
	}
	prefix := unicast.Prefix.Masked()
	if prefix.Bits() < widest || !slices.ContainsFunc(s.Import, func(p netip.Prefix) bool { return p.Bits() <= prefix.Bits() && p.Contains(prefix.Addr()) }) {
		return
	}
	var o offer
	for _, attribute := range paths[0].Attrs {
		switch a := attribute.(type) {
		case *wire.PathAttributeNextHop:
			o.via = a.Value
		case *wire.PathAttributeMpReachNLRI:
			o.via = a.Nexthop
		case *wire.PathAttributeAsPath:
			for _, segment := range a.Value {
				if o.length += segment.ASLen(); slices.Contains(segment.GetAS(), s.LocalASN) {
					return // it has been here before
				}
			}
		}
	}
	if !(model.Route{Prefix: prefix, Via: o.via}).Valid() {
		return
	}
	s.imported++
	if old, known := best[prefix]; !known || o.length < old.length {
		best[prefix] = o
	}
}
