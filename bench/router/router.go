// Package router runs FRR or BIRD in a lab, from the configurations that
// docs/guides/bgp.md shows, and reads their own tables.
package router

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-lb/weir/bench/lab"
)

// Options are the departures from the manual's configuration.
type Options struct {
	Password  string
	Neighbour netip.Addr // in place of 192.0.2.2
	PeerASN   uint32     // in place of 65001
	Multihop  bool
	NoBFD     bool
	IPv4Only  bool
	Announce  []string // prefixes
}

// A Route is one path in a router's BGP table.
type Route struct {
	Prefix, NextHop, Path string
	Communities           []string // as numbers; an extended one is "extended"
	LocalPref             int
}

// A daemon is a running FRR or BIRD.
type daemon interface {
	routes(lab.T) []Route
	// session returns something that differs for each session with a neighbour, and is empty while there is none.
	session(lab.T, netip.Addr) string
}

// A Router is a machine that speaks BGP, and forwards by what it hears.
type Router struct {
	lab.Machine
	*lab.Process
	daemon
}

// A Kind is a routing suite that can make a machine a Router.
type Kind struct {
	Name  string
	start func(lab.T, lab.Machine, Options) (*lab.Process, daemon)
}

// The kinds.
var (
	FRR   = Kind{"FRR", startFRR}
	BIRD  = Kind{"BIRD", startBIRD}
	Kinds = []Kind{FRR, BIRD}
)

// Start runs the suite on m, whose ECMP then hashes the whole 5-tuple.
func (k Kind) Start(t lab.T, m lab.Machine, o Options) *Router {
	t.Helper()
	m.Sysctl(t, "ipv4/fib_multipath_hash_policy=1", "ipv6/fib_multipath_hash_policy=1",
		"ipv4/conf/all/send_redirects=0")
	r := &Router{Machine: m}
	r.Process, r.daemon = k.start(t, m, o)
	return r
}

// common makes the edits that are the same in both languages.
func (o Options) common(config string) string {
	if o.Neighbour.IsValid() {
		config = strings.ReplaceAll(config, "192.0.2.2 ", o.Neighbour.String()+" ")
	}
	if o.PeerASN != 0 {
		config = strings.ReplaceAll(config, "65001", fmt.Sprint(o.PeerASN))
	}
	return config
}

// familyOf names a prefix's address family, as both languages do.
func familyOf(prefix string) string {
	if strings.Contains(prefix, ":") {
		return "ipv6"
	}
	return "ipv4"
}

// Routes returns what neighbours have sent, in order.
func (r *Router) Routes(t lab.T) []Route {
	t.Helper()
	routes := r.routes(t)
	for _, route := range routes {
		slices.Sort(route.Communities)
	}
	slices.SortFunc(routes, func(a, b Route) int {
		return strings.Compare(a.Prefix+" "+a.NextHop, b.Prefix+" "+b.NextHop)
	})
	return routes
}

// Await waits until the table has just these routes, each as "prefix next-hop communities...". It returns them.
func (r *Router) Await(t lab.T, want ...string) (routes []Route) {
	t.Helper()
	want = slices.Sorted(slices.Values(want))
	lab.Eventually(t, func() error {
		var got []string
		routes = r.Routes(t)
		for _, route := range routes {
			got = append(got, strings.Join(append([]string{route.Prefix, route.NextHop}, route.Communities...), " "))
		}
		return lab.Equal("the routes of "+r.Name, strings.Join(got, ", "), strings.Join(want, ", "))
	})
	return routes
}

// Session waits for a session with a neighbour, and returns an id that no other session has.
func (r *Router) Session(t lab.T, neighbour netip.Addr) (id string) {
	t.Helper()
	lab.Eventually(t, func() error {
		id = r.session(t, neighbour)
		return lab.Equal(r.Name+" has a session", id != "", true)
	})
	return id
}

// AwaitForwarding waits until the kernel sends packets for addr to just these neighbours.
func (r *Router) AwaitForwarding(t lab.T, addr netip.Addr, via ...lab.Addrs) {
	t.Helper()
	family := "-4"
	if addr.Is6() {
		family = "-6"
	}
	lab.Eventually(t, func() error {
		route := r.Run(t, "ip", family, "route", "show", addr.String())
		var hops []string
		for _, hop := range via {
			hops = append(hops, fmt.Sprintf("via %s ", hop.Like(addr)))
		}
		if strings.Count(route, "via ") != len(via) {
			return fmt.Errorf("%s has %q, want %q", r.Name, route, hops)
		}
		return lab.Contains(route, hops...)
	})
}
