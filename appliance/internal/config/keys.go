package config

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

func (r *reader) file(root value) *File {
	f := &File{Startup: Startup{XDPMode: fastpath.XDPAuto, ZeroCopy: true, MaxFlows: 262144, MetricsListen: ":9871", BPFDir: DefaultBPFDir}}
	f.Persist, f.PersistFor = fastpath.PersistIfPossible, defaultPersistFor
	timing := model.DefaultTiming()
	var (
		vips, elastic *value
		speaks        bool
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
		"metricsAllow":  someInto(&f.MetricsAllow, subnet),
		"snat":          func(v value) { v.fields(keys{"addresses": listInto(&f.Model.Node.SNAT, address)}) },
		"tunnel": func(v value) {
			v.fields(keys{"sources": listInto(&f.Model.Node.Tunnel.Sources, subnet), "mtu": into(&f.Model.Node.Tunnel.MTU, integer)})
		},
		"healthCheck":   func(v value) { v.fields(timingKeys(&timing)) },
		"rateLimit":     func(v value) { f.Model.Node.RateLimit = readRateLimit(v) },
		"labels":        func(v value) { f.Labels = readLabels(v) },
		"kubernetes":    func(v value) { readKubernetes(v, f) },
		"bgp":           func(v value) { speaks = readBGP(v, f) },
		"zeroCopy":      into(&f.ZeroCopy, boolean),
		"express":       into(&f.Express, boolean),
		"persist":       into(&f.Persist, persistence),
		"persistFor":    into(&f.PersistFor, persistTerm),
		"bpfDir":        into(&f.BPFDir, absolutePath),
		"flowSync":      func(v value) { readFlowSync(v, f) },
		"vrrpInstances": func(v value) { v.items(func(v value) { readGroup(v, f) }) },
		"vips":          func(v value) { vips = &v }, // last, since they need the default timing

		"elasticIPs":   func(v value) { elastic = &v },
		"flowLogFile":  into(&f.FlowLogFile, absolutePath),
		"dns":          func(v value) { v.fields(keys{"servers": someInto(&f.Model.Node.DNS, dnsServer)}) },
		"apiListen":    into(&f.API.Listen, listenAddress),
		"apiTokenFile": into(&f.API.TokenFile, fileName),
		"apiTLS": func(v value) {
			v.require(v.fields(keys{"certFile": into(&f.API.CertFile, fileName), "keyFile": into(&f.API.KeyFile, fileName)}), "certFile", "keyFile")
		},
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
	completeAPI(root, &f.API, given)
	completeFlowSync(root, f, given["flowSync"])

	var origins []origin
	collect := func(list *value, read func(value, model.Timing) []expanded) {
		if list == nil {
			return
		}
		list.items(func(v value) {
			for _, e := range read(v, timing) {
				f.Model.VIPs, origins = append(f.Model.VIPs, e.vip), append(origins, e.origin)
				if !given["bgp"] && !reflect.ValueOf(e.vip.Route).IsZero() {
					r.report("bgp", fmt.Sprintf("is required, since %s has keys for its route; to keep them for later, write bgp: {enabled: false}", v.path))
				}
			}
		})
	}
	collect(vips, readVIP)
	collect(elastic, readElasticIP)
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

func persistence(s string) (fastpath.Persistence, error) {
	on, err := boolean(s)
	if on {
		return fastpath.PersistAlways, nil
	}
	return fastpath.PersistNever, err
}

func persistTerm(s string) (time.Duration, error) {
	term, err := seconds(s)
	if err == nil && (term < minPersistFor || term > maxPersistFor) {
		err = errors.New("is outside 1s-8760h; to keep nothing, write persist: false")
	}
	return term, err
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
