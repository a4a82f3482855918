package config

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	"github.com/weir-lb/weir/appliance/internal/keys"
	"github.com/weir-lb/weir/ctrl/model"
)

// A vipReader expands the entries of vips and elasticIPs into the model's VIPs, and remembers where each was written.
type vipReader struct {
	root   keys.Fields
	timing model.Timing // the default of health checks

	vips    []model.VIP
	origins []origin // of each VIP

	// These count each port, and include the forwards of an elastic address that is still being read.
	vipCount, backendCount int
}

// An origin holds the paths of a VIP's entry and of its port.
type origin struct {
	entry, port string
}

func (r *vipReader) readVIP(n keys.Node) {
	vips, origins := r.readService(n, vipKeys, netip.Addr{})
	r.add(n, vips, origins)
}

func (r *vipReader) readElasticIP(n keys.Node) {
	var e elasticIP
	m := elasticKeys.Read(n, &e)
	r.count(n, 0)
	origins := []origin{{n.Path(), n.PathOf("address")}}
	e.forwards.Items(func(n keys.Node) {
		vips, more := r.readService(n, forwardKeys, e.Addr)
		n.Suppress("address") // a problem with it is reported for the elastic address
		e.Forwards = append(e.Forwards, vips...)
		origins = append(origins, more...)
	})
	e.FlowPolicy = ownedBy(e.Addr.String(), e.policy)
	if e.FlowPolicy != nil && !m.Has("floating") && !m.Has("egress") && len(e.Forwards) == 0 {
		n.Fail("has no floating, forwards or egress, so its firewall, bandwidth and flowLog have no effect; remove them")
	}
	r.add(n, e.VIPs(), origins)
}

// readService returns a VIP for each port of an entry. A forward has its address given.
func (r *vipReader) readService(n keys.Node, table keys.Mapping[service], addr netip.Addr) ([]model.VIP, []origin) {
	s := service{addr: addr, inherited: r.timing}
	s.HealthCheck.Timing = r.timing
	table.Read(n, &s)

	name := s.ports.lowest().key(s.addr, s.Protocol).String()
	s.FlowPolicy = ownedBy(name, s.policy)
	if len(s.ports.list) > 1 {
		s.Group = name
	}
	var vips []model.VIP
	var origins []origin
	for i, ports := range s.ports.list {
		if i > 0 { // each further port repeats these lists, as an alias would
			n.Spend(len(s.SourceRanges) + len(s.Route.Communities) + len(s.Route.Peers))
		}
		if n.Stopped() {
			break
		}
		r.count(n, len(s.Backends))
		vips = append(vips, s.onPorts(ports))
		origins = append(origins, origin{n.Path(), n.PathOf(s.ports.keyOf(i))})
	}
	return vips, origins
}

func (s *service) onPorts(ports span) model.VIP {
	vip := s.VIP
	vip.Key = ports.key(s.addr, s.Protocol)
	isRange := vip.LastPort != 0
	vip.HealthCheck.Implicit = s.implicitCheck && isRange // that a range's first port is open is only a guess
	vip.Backends = slices.Clone(s.Backends)
	for i, b := range vip.Backends {
		if b.Addr.Port() == 0 && !isRange {
			vip.Backends[i].Addr = netip.AddrPortFrom(b.Addr.Addr(), ports.first)
		}
	}
	return vip
}

// count stops reading once one more VIP passes a limit. The validator then says which.
func (r *vipReader) count(n keys.Node, backends int) {
	r.vipCount++
	r.backendCount += backends
	if r.vipCount > model.MaxVIPs || r.backendCount > model.MaxBackends {
		n.Stop()
	}
}

func (r *vipReader) add(entry keys.Node, vips []model.VIP, origins []origin) {
	r.vips = append(r.vips, vips...)
	r.origins = append(r.origins, origins...)
	if !r.root.Has("bgp") && len(vips) > 0 && !reflect.ValueOf(vips[0].Route).IsZero() {
		r.root.Report("bgp", fmt.Sprintf(
			"is required, since %s has keys for its route; to keep them for later, write bgp: {enabled: false}",
			entry.Path()))
	}
}

// pathOf returns where in the file a problem of the model is.
func (r *vipReader) pathOf(p model.Problem) string {
	switch {
	case p.VIP < 0:
		return p.Field
	case p.Field == "port":
		return r.origins[p.VIP].port
	}
	return r.origins[p.VIP].entry + "." + p.Field
}
