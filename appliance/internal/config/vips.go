package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
)

func readHealthCheck(v value, h *model.HealthCheck) {
	known := timingKeys(&h.Timing)
	known["type"] = into(&h.Type, word)
	known["port"] = into(&h.Port, port)
	known["direct"] = into(&h.Direct, boolean)
	known["path"] = into(&h.Path, text)
	known["host"] = into(&h.Host, text)
	known["expectStatus"] = into(&h.ExpectStatus, statusRange)
	known["service"] = into(&h.Service, text)
	known["send"] = into(&h.Send, model.ParsePayload)
	known["expect"] = into(&h.Expect, model.ParsePayload)
	v.fields(known)
}

// An entry of the file becomes one VIP for each of its ports.
type expanded struct {
	vip    model.VIP
	origin origin
}

// An origin holds the paths that a VIP came from.
type origin struct {
	entry, port string
}

// A vipReader collects what a VIP or a forward says.
type vipReader struct {
	vip      model.VIP
	addr     netip.Addr
	ports    portKeys
	backends []model.Backend
	affinity string
	guard    model.FlowPolicy
	timing   model.Timing
}

func newVIPReader(timing model.Timing) *vipReader {
	return &vipReader{vip: model.VIP{Key: model.Key{Protocol: model.TCP}, Mode: model.FullNAT, HealthCheck: model.HealthCheck{Timing: timing}}, timing: timing}
}

// keys returns those that both have.
func (r *vipReader) keys() keys {
	vip := &r.vip
	return keys{
		"port":        into(&r.ports.one, portSpan),
		"portEnd":     into(&r.ports.end, port),
		"portRange":   into(&r.ports.one, portSpan),
		"ports":       listInto(&r.ports.list, portSpan),
		"protocol":    into(&vip.Protocol, word),
		"mode":        into(&vip.Mode, word),
		"maglevSize":  into(&vip.MaglevSize, integer),
		"healthCheck": func(v value) { readHealthCheck(v, &vip.HealthCheck) },
		"rateLimit":   func(v value) { vip.RateLimit = new(readRateLimit(v)) },
		"backends":    func(v value) { v.items(func(v value) { r.backends = append(r.backends, readBackend(v)) }) },

		"sourceRanges":           listInto(&vip.SourceRanges, subnet),
		"sessionAffinity":        into(&r.affinity, oneOf("none", "clientIP")),
		"sessionAffinityTimeout": into(&vip.Affinity, seconds),

		"algorithm":      into(&vip.Algorithm, oneOf(model.Maglev, model.LeastConnections)),
		"maxConnections": into(&vip.MaxConnections, positive(integer)),
		"timeouts": func(v value) {
			v.fields(keys{"idle": into(&vip.Timeouts.Idle, positive(seconds)), "halfClosed": into(&vip.Timeouts.HalfClosed, positive(seconds))})
		},
	}
}

func readVIP(v value, timing model.Timing) []expanded {
	r := newVIPReader(timing)
	known, route := withGuard(r.keys(), &r.guard), &r.vip.Route
	known["address"] = into(&r.addr, address)
	known["vrrpInstance"] = into(&r.vip.VRRPGroup, groupID)
	known["bgpCommunities"] = listInto(&route.Communities, model.ParseCommunity)
	known["bgpPeers"] = listInto(&route.Peers, address)
	known["bgpMinHealthyBackends"] = into(&route.MinHealthy, integer)
	known["bgpKeepAnnouncing"] = into(&route.Always, boolean)
	given := v.fields(known)
	v.require(given, "address")
	return r.expand(v, given)
}

func (r *vipReader) expand(v value, given map[string]bool) []expanded {
	vip, addr, ports, backends, affinity, timing := r.vip, r.addr, r.ports, r.backends, r.affinity, r.timing
	v.require(given, "backends")
	if len(backends) == 0 {
		v.report(v.key("backends"), "is empty; list at least one, or remove the VIP")
	}
	spans, portsKey := ports.spans(v, given)
	switch timeout := v.key("sessionAffinityTimeout"); {
	case affinity != "clientIP" && given["sessionAffinityTimeout"] && !v.failed[v.key("sessionAffinity")]:
		v.report(timeout, "has no effect without sessionAffinity: clientIP")
	case affinity == "clientIP" && !given["sessionAffinityTimeout"]:
		vip.Affinity = model.DefaultAffinity
	case affinity == "clientIP" && vip.Affinity == 0:
		v.report(timeout, "must be above 0; for no affinity, write sessionAffinity: none")
	}
	ownFamily := func(p netip.Prefix) bool { return !p.IsValid() || !addr.IsValid() || p.Addr().Is4() == addr.Is4() }
	if given["sourceRanges"] && !slices.ContainsFunc(vip.SourceRanges, ownFamily) {
		v.report(v.key("sourceRanges"), "has no range in the VIP's family, so it would let nobody in; add one, or remove the key")
	}
	unnamed := vip.HealthCheck.Type == "" && vip.HealthCheck.Port == 0
	vip.HealthCheck = vip.HealthCheck.WithDefaults(vip.Protocol)
	if vip.HealthCheck.Type == model.ProbeNone && vip.HealthCheck.Timing != timing {
		v.report(v.key("healthCheck"), "has no effect, since its type is none; a UDP VIP is probed only if healthCheck names a port or a type")
	}
	if vip.HealthCheck.Direct && (!vip.Mode.IsDSR() || vip.HealthCheck.Type == model.ProbeNone) {
		v.report(v.key("healthCheck")+".direct", "has an effect only on a probe under dsr, dsr-ipip or dsr-gre; remove it")
	}

	first := slices.MinFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) }).key(addr, vip.Protocol).String()
	if vip.FlowPolicy = named(r.guard, first); len(spans) > 1 {
		vip.Group = first
	}
	var list []expanded
	for i, span := range spans {
		if !v.spend(min(i, 1) * (len(vip.SourceRanges) + len(vip.Route.Communities) + len(vip.Route.Peers))) { // the model will say which limit was passed
			break
		}
		v.vips, v.backends = v.vips+1, v.backends+len(backends)
		e := expanded{vip, origin{v.path, v.key(portsKey)}}
		if portsKey == "ports" {
			e.origin.port = fmt.Sprintf("%s[%d]", v.key("ports"), i)
		}
		e.vip.Key = span.key(addr, vip.Protocol)
		// That a range's first port is open is only a guess.
		e.vip.HealthCheck.Implicit = unnamed && e.vip.LastPort != 0 && vip.HealthCheck.Type != model.ProbeNone
		for _, b := range backends {
			if b.Addr.Port() == 0 && e.vip.LastPort == 0 {
				b.Addr = netip.AddrPortFrom(b.Addr.Addr(), span.first)
			}
			e.vip.Backends = append(e.vip.Backends, b)
		}
		list = append(list, e)
	}
	return list
}

// readBackend leaves the port zero if it is the VIP's.
func readBackend(v value) model.Backend {
	var (
		addr   netip.Addr
		number uint16
	)
	b := model.Backend{Weight: 1}
	v.require(v.fields(keys{
		"address": into(&addr, address),
		"port":    into(&number, port),
		"weight":  into(&b.Weight, integer),
		"mac":     into(&b.MAC, mac),
	}), "address")
	b.Addr = netip.AddrPortFrom(addr, number)
	return b
}
