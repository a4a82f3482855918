package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// In this file a nil reader marks a key that is reserved, and refused by name.

func (r *reader) file(root value) *File {
	f := &File{Startup: Startup{XDPMode: fastpath.XDPAuto, MaxFlows: 262144, MetricsListen: ":9871"}}
	timing := model.DefaultTiming()
	var (
		vips   *value
		speaks bool
	)

	given := root.fields(keys{
		"interface":  listInto(&f.Interfaces, interfaceName),
		"interfaces": listInto(&f.Interfaces, interfaceName),
		"name":       into(&f.Name, text),
		"xdpMode":    into(&f.XDPMode, oneOf(fastpath.XDPAuto, fastpath.XDPNative, fastpath.XDPGeneric)),
		"workers": func(v value) {
			v.fields(keys{"cpus": listInto(&f.CPUs, between(0, fastpath.MaxCPU)), "busyPoll": into(&f.BusyPoll, boolean)})
		},
		"maxFlows":      into(&f.MaxFlows, between(fastpath.MinFlows, fastpath.MaxFlows)),
		"stateDir":      into(&f.StateDir, text),
		"metricsListen": into(&f.MetricsListen, listenAddress),
		"snat":          func(v value) { v.fields(keys{"addresses": listInto(&f.Model.Node.SNAT, address)}) },
		"healthCheck":   func(v value) { v.fields(timingKeys(&timing)) },
		"rateLimit":     func(v value) { f.Model.Node.RateLimit = readRateLimit(v) },
		"labels":        func(v value) { f.Labels = readLabels(v) },
		"kubernetes":    func(v value) { readKubernetes(v, f) },
		"bgp":           func(v value) { speaks = readBGP(v, f) },
		"vips":          func(v value) { vips = &v }, // last, since they need the default timing

		"persist": only(false, boolean),
		"express": only(false, boolean),
		"bpfDir":  nil, "apiListen": nil, "flowSync": nil, "vrrpInstances": nil, "elasticIPs": nil,
	})
	switch n := len(f.Interfaces); {
	case given["interface"] && given["interfaces"]:
		r.report("interfaces", "cannot stand beside interface; list them all under one of the two")
	case n == 0 && !r.failed["interfaces"]:
		r.report("interface", "is required: name the one on which clients' traffic arrives")
	case n > fastpath.MaxInterfaces:
		r.report("interfaces", fmt.Sprintf("%d interfaces; the most is %d", n, fastpath.MaxInterfaces))
	}
	for _, p := range timing.Validate() {
		r.report(p.Field, p.Message)
		timing = model.DefaultTiming() // or each VIP would repeat it
	}
	if value, named := given["kubernetes"]; named && !value {
		r.report("kubernetes", "is empty; write kubernetes: {} to use the pod's own account, or remove the key")
	}
	if f.Kubernetes.Enabled {
		f.Cluster.Timing, f.Cluster.Labels = timing, f.Labels
		if err := CheckName(f.Name); f.Name != "" && err != nil {
			r.report("name", err.Error())
		}
	}

	var origins []origin
	if vips != nil {
		vips.items(func(v value) {
			for _, e := range readVIP(v, timing) {
				f.Model.VIPs, origins = append(f.Model.VIPs, e.vip), append(origins, e.origin)
				if !given["bgp"] && !reflect.ValueOf(e.vip.Route).IsZero() {
					r.report("bgp", fmt.Sprintf("is required, since %s has keys for its route; to keep them for later, write bgp: {enabled: false}", v.path))
				}
			}
		})
	}
	for _, p := range f.Model.Validate() {
		switch {
		case p.VIP < 0:
			r.report(p.Field, p.Message)
		case p.Field == "port":
			r.report(origins[p.VIP].port, p.Message)
		default:
			r.report(origins[p.VIP].entry+"."+p.Field, p.Message)
		}
	}
	if !speaks {
		f.Model.BGP, f.Model.Peers, f.placements = model.BGP{}, nil, nil
	}
	return f
}

func timingKeys(t *model.Timing) keys {
	return keys{
		"interval":         into(&t.Interval, model.ParseDuration),
		"timeout":          into(&t.Timeout, model.ParseDuration),
		"failThreshold":    into(&t.FailThreshold, integer),
		"successThreshold": into(&t.SuccessThreshold, integer),
	}
}

// A block that gives figures is on, unless it says otherwise.
func readRateLimit(v value) model.RateLimit {
	var limit model.RateLimit
	enabled := true
	given := v.fields(keys{
		"enabled":                   into(&enabled, boolean),
		"perSourcePacketsPerSecond": into(&limit.PerSecond, integer),
		"burst":                     into(&limit.Burst, integer),
	})
	if !enabled {
		return model.RateLimit{}
	}
	v.require(given, "perSourcePacketsPerSecond", "burst")
	if limit == (model.RateLimit{}) {
		v.report(v.key("perSourcePacketsPerSecond"), "must be above 0; for no limit, write enabled: false")
	}
	return limit
}

func readHealthCheck(v value, h *model.HealthCheck) {
	known := timingKeys(&h.Timing)
	known["type"] = into(&h.Type, word)
	known["port"] = into(&h.Port, port)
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

func readVIP(v value, timing model.Timing) []expanded {
	var (
		addr     netip.Addr
		ports    []uint16
		backends []model.Backend
		affinity string
	)
	vip := model.VIP{Key: model.Key{Protocol: model.TCP}, Mode: model.FullNAT, HealthCheck: model.HealthCheck{Timing: timing}}
	given := v.fields(keys{
		"address":     into(&addr, address),
		"port":        func(v value) { ports = append(ports, 0); into(&ports[len(ports)-1], port)(v) },
		"ports":       listInto(&ports, port),
		"protocol":    into(&vip.Protocol, word),
		"mode":        into(&vip.Mode, word),
		"maglevSize":  into(&vip.MaglevSize, integer),
		"healthCheck": func(v value) { readHealthCheck(v, &vip.HealthCheck) },
		"rateLimit":   func(v value) { vip.RateLimit = new(readRateLimit(v)) },
		"backends":    func(v value) { v.items(func(v value) { backends = append(backends, readBackend(v)) }) },

		"sourceRanges":           listInto(&vip.SourceRanges, subnet),
		"sessionAffinity":        into(&affinity, oneOf("none", "clientIP")),
		"sessionAffinityTimeout": into(&vip.Affinity, seconds),

		"bgpCommunities":        listInto(&vip.Route.Communities, model.ParseCommunity),
		"bgpPeers":              listInto(&vip.Route.Peers, address),
		"bgpMinHealthyBackends": into(&vip.Route.MinHealthy, integer),
		"bgpKeepAnnouncing":     into(&vip.Route.Always, boolean),

		"algorithm": only("maglev", word[string]),
		"portRange": nil, "portEnd": nil,
		"bandwidth": nil, "firewall": nil, "flowLog": nil,
	})
	v.require(given, "address", "backends")
	if len(backends) == 0 {
		v.report(v.key("backends"), "is empty; list at least one, or remove the VIP")
	}
	if given["port"] && given["ports"] {
		v.report(v.key("ports"), "cannot stand beside port; list them all under ports")
	}
	if len(ports) == 0 {
		if given["ports"] {
			v.report(v.key("ports"), "is empty; list at least one")
		} else if !given["portRange"] {
			v.report(v.key("port"), "is required, or else ports")
		}
		ports, v.failed[v.key("port")] = []uint16{0}, true // so that the rest is still checked
	}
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
	vip.HealthCheck = vip.HealthCheck.WithDefaults(vip.Protocol)
	if vip.HealthCheck.Type == model.ProbeNone && vip.HealthCheck.Timing != timing {
		v.report(v.key("healthCheck"), "has no effect, since its type is none; a UDP VIP is probed only if healthCheck names a port or a type")
	}
	if len(ports) > 1 {
		vip.Group = model.Key{Addr: netip.AddrPortFrom(addr, slices.Min(ports)), Protocol: vip.Protocol}.String()
	}

	var list []expanded
	for i, port := range ports {
		if !v.spend(min(i, 1) * (len(vip.SourceRanges) + len(vip.Route.Communities) + len(vip.Route.Peers))) { // the model will say which limit was passed
			break
		}
		v.vips, v.backends = v.vips+1, v.backends+len(backends)
		e := expanded{vip, origin{v.path, v.key("port")}}
		if given["ports"] {
			e.origin.port = fmt.Sprintf("%s[%d]", v.key("ports"), i)
		}
		e.vip.Addr = netip.AddrPortFrom(addr, port)
		for _, b := range backends {
			b.Addr = netip.AddrPortFrom(b.Addr.Addr(), cmp.Or(b.Addr.Port(), port))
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
