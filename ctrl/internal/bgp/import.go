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

// An imported route is one that a peer has sent, and its import list allows.
type imported struct {
	model.Route
	length int // of its AS path
}

// learn hands on all the routes that imports allow: first those with the shortest AS path, and of those first the
// ones from the peer with the lowest address.
func (s *server) learn(use func([]model.Route, []netip.Addr)) error {
	began := time.Now()
	received := s.events.received.Swap(false)
	s.imports.stale = s.imports.stale || received
	if !s.imports.stale || began.Before(s.imports.next) {
		return nil
	}
	var all []imported
	peers := s.peers()
	for _, addr := range peers {
		sess := s.sessions[addr]
		list, err := s.importsOf(sess)
		sess.imported = len(list)
		if err != nil {
			return fmt.Errorf("read the routes of %s: %w", addr, err)
		}
		all = append(all, list...)
	}

	var routes []model.Route
	slices.SortStableFunc(all, func(a, b imported) int { return a.length - b.length })
	for _, r := range all {
		routes = append(routes, r.Route)
	}
	use(routes, peers)
	s.imports = imports{next: time.Now().Add(4 * time.Since(began))}
	return nil
}

// importsOf reads a session's Adj-RIB-In.
func (s *server) importsOf(sess *session) (list []imported, err error) {
	if len(sess.Import) == 0 || !sess.started {
		return nil, nil
	}
	add := func(nlri wire.NLRI, paths []*apiutil.Path) {
		if r, ok := sess.allows(nlri, paths); ok {
			list = append(list, r)
		}
	}
	for _, f := range wireFamilies {
		request := apiutil.ListPathRequest{TableType: api.TableType_TABLE_TYPE_ADJ_IN, Name: sess.Addr.String(), Family: f}
		if err := s.ListPath(request, add); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// A wider route would be the default one in all but name.
const widest = 8

func (s *session) allows(nlri wire.NLRI, paths []*apiutil.Path) (r imported, ok bool) {
	unicast, ok := nlri.(*wire.IPAddrPrefix)
	if !ok || len(paths) == 0 {
		return r, false
	}
	r.Prefix = unicast.Prefix.Masked()
	covers := func(p netip.Prefix) bool { return p.Bits() <= r.Prefix.Bits() && p.Contains(r.Prefix.Addr()) }
	if r.Prefix.Bits() < widest || !slices.ContainsFunc(s.Import, covers) {
		return r, false
	}
	for _, attribute := range paths[0].Attrs {
		switch a := attribute.(type) {
		case *wire.PathAttributeNextHop:
			r.Via = a.Value
		case *wire.PathAttributeMpReachNLRI:
			r.Via = a.Nexthop
		case *wire.PathAttributeAsPath:
			for _, segment := range a.Value {
				if slices.Contains(segment.GetAS(), s.LocalASN) { // an AS loop
					return r, false
				}
				r.length += segment.ASLen()
			}
		}
	}
	return r, r.Valid()
}
