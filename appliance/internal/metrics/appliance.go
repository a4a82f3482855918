package metrics

import (
	"cmp"
	"strconv"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/fastpath"
)

var (
	buildInfo     = gauge("build_info", "Always 1.", "version")
	ready         = gauge("ready", "Whether /readyz passes.")
	drained       = gauge("drained", "Whether the appliance is out of service, or on its way out.")
	reloadOK      = gauge("config_last_reload_successful", "Whether the file was applied when it was last read.")
	configApplied = gauge("config_applied_timestamp_seconds", "When the file in force was applied.")
	interfaceInfo = gauge("interface_info", "How an interface is driven. Always 1.",
		"interface", "driver", "xdp_mode", "zero_copy")
	flows         = gauge("flows", "Flows that are in the table, recently closed ones included.")
	maxFlows      = gauge("flows_limit", "Flows that the table can hold.")
	flowsEnded    = counter("flows_ended", "Flows that have left the table.", "cause")
	express       = counter("express_packets", "Packets that the express lane forwarded.")
	noSocket      = counter("steering_drops", "Packets that XDP dropped because their queue had no socket.")
	fragmentsLost = counter("fragments_lost", "Fragments that were held for a first one that never came.")

	clusterConnected = gauge("kubernetes_connected", "Whether the appliance follows its cluster.")
	clusterCurrent   = gauge("kubernetes_current_timestamp_seconds", "When the model was last known to be the cluster's.")
	clusterServices  = gauge("kubernetes_services", "Services that the controller has given an address.")
	clusterProblems  = gauge("kubernetes_problems", "Parts of Services that are not served, up to 100.")
)

func (s scrape) appliance(a admin.Status) {
	put(s, buildInfo, 1, a.Version)
	put(s, ready, flag(a.Ready))
	put(s, reloadOK, flag(a.Config.Error == ""))
	put(s, configApplied, timestamp(a.Config.Applied))
	put(s, flows, a.Flows)
	put(s, maxFlows, a.MaxFlows)
	put(s, noSocket, a.NoSocket)
	put(s, fragmentsLost, a.FragmentsLost)
	put(s, express, cmp.Or(a.Express, new(fastpath.ExpressStats)).Packets)
	if c := a.Kubernetes; c != nil {
		put(s, clusterConnected, flag(c.Connected))
		put(s, clusterCurrent, timestamp(c.Current))
		put(s, clusterServices, c.Services)
		put(s, clusterProblems, len(c.Problems))
	}
	put(s, drained, flag(a.Drain != ctrl.InService))
	for _, p := range a.Peers {
		s.peer(p)
	}
	s.groups(a.Groups)
	s.flowSync(a.FlowSync)
	s.gateway(a)
	for cause, n := range a.FlowsEnded {
		put(s, flowsEnded, n, cause)
	}
	for _, i := range a.Interfaces {
		put(s, interfaceInfo, 1, i.Name, i.Driver, string(i.XDPMode), strconv.FormatBool(i.ZeroCopy))
	}
}
