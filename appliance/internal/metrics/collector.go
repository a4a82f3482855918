package metrics

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/fastpath"
)

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func counter(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("weir_"+name+"_total", help, labels, nil), prometheus.CounterValue}
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("weir_"+name, help, labels, nil), prometheus.GaugeValue}
}

// VIPs and backends count their traffic alike.
type trafficMetrics struct {
	packets, bytes, opened, flows metric
}

func trafficOf(what string, labels ...string) trafficMetrics {
	directed := append(slices.Clone(labels), "direction")
	return trafficMetrics{
		counter(what+"_packets", "Packets forwarded from clients (in) and to them (out).", directed...),
		counter(what+"_bytes", "IP bytes forwarded from clients (in) and to them (out).", directed...),
		counter(what+"_flows_opened", "Flows that were added to the table.", labels...),
		gauge(what+"_flows", "Flows that are open.", labels...),
	}
}

var (
	buildInfo     = gauge("build_info", "Always 1.", "version")
	ready         = gauge("ready", "Whether /readyz passes.")
	reloadOK      = gauge("config_last_reload_successful", "Whether the file was applied when it was last read.")
	configApplied = gauge("config_applied_timestamp_seconds", "When the file in force was applied.")
	interfaceInfo = gauge("interface_info", "How an interface is driven. Always 1.", "interface", "driver", "xdp_mode", "zero_copy")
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

	workerCPU       = gauge("worker_cpu", "The CPU to which a worker is pinned.", "worker")
	workerReceived  = counter("worker_received_packets", "Packets that a worker received.", "worker")
	workerSent      = counter("worker_sent_packets", "Packets that a worker queued for sending.", "worker")
	workerBatches   = counter("worker_batches", "Batches in which a worker received its packets.", "worker")
	workerAnswers   = counter("worker_answers", "Packets that a worker answered itself.", "worker", "kind")
	workerUntracked = counter("worker_untracked_packets", "Packets forwarded under DSR by hash alone, without a flow.", "worker")
	workerFrames    = gauge("worker_frames", "Where a worker's packet buffers are.", "worker", "state")
	drops           = counter("drops", "Packets that a worker did not forward.", "worker", "reason")
	ringErrors      = counter("ring_errors", "Failures on the rings of an AF_XDP socket.", "interface", "queue", "kind")

	vipTraffic     = trafficOf("vip", "vip", "protocol")
	vipDrops       = counter("vip_drops", "Packets that a VIP refused.", "vip", "protocol", "reason")
	vipBackends    = gauge("vip_backends", "A VIP's backends.", "vip", "protocol")
	vipHealthy     = gauge("vip_healthy_backends", "A VIP's healthy backends.", "vip", "protocol")
	backendTraffic = trafficOf("backend", "vip", "protocol", "backend")
	backendHealthy = gauge("backend_healthy", "Whether a backend is reachable and passes its probe.", "vip", "protocol", "backend")
	backendWeight  = gauge("backend_weight", "A backend's weight.", "vip", "protocol", "backend")
)

type collector struct {
	appliance admin.Appliance
}

// Describe sends nothing, which spares the registry a check of every series in every scrape.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	var vips []ctrl.VIPStatus
	status, err := c.appliance.Status(ctx)
	if err == nil {
		vips, err = c.appliance.VIPs(ctx)
	}
	if err != nil {
		metrics <- prometheus.NewInvalidMetric(ready.desc, err)
		return
	}

	s := scrape(metrics)
	s.appliance(status)
	for id, w := range status.Workers {
		s.worker(strconv.Itoa(id), w)
	}
	for _, v := range vips {
		s.vip(v)
	}
}

type scrape chan<- prometheus.Metric

func put[N int | int64 | uint64](s scrape, m metric, value N, labels ...string) {
	s <- prometheus.MustNewConstMetric(m.desc, m.kind, float64(value), labels...)
}

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (s scrape) appliance(a admin.Status) {
	put(s, buildInfo, 1, a.Version)
	put(s, ready, one(a.Ready))
	put(s, reloadOK, one(a.Config.Error == ""))
	put(s, configApplied, max(a.Config.Applied.Unix(), 0))
	put(s, flows, a.Flows)
	put(s, maxFlows, a.MaxFlows)
	put(s, noSocket, a.NoSocket)
	put(s, fragmentsLost, a.FragmentsLost)
	put(s, express, cmp.Or(a.Express, new(fastpath.ExpressStats)).Packets)
	if c := a.Kubernetes; c != nil {
		put(s, clusterConnected, one(c.Connected))
		put(s, clusterCurrent, max(c.Current.Unix(), 0))
		put(s, clusterServices, c.Services)
		put(s, clusterProblems, len(c.Problems))
	}
	put(s, drained, one(a.Drain != ctrl.InService))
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

func (s scrape) worker(id string, w fastpath.WorkerStats) {
	put(s, workerCPU, w.CPU, id)
	put(s, workerReceived, w.Received, id)
	put(s, workerSent, w.Sent, id)
	put(s, workerBatches, w.Batches, id)
	put(s, workerAnswers, w.Resets, id, "reset")
	put(s, workerAnswers, w.Unreachables, id, "unreachable")
	put(s, workerAnswers, w.TooBigs, id, "too_big")
	put(s, workerAnswers, w.TimeExceededs, id, "time_exceeded")
	put(s, workerAnswers, w.Pings, id, "ping")
	put(s, workerUntracked, w.Untracked, id)
	put(s, workerFrames, w.Frames.Free, id, "free")
	put(s, workerFrames, w.Frames.Receiving, id, "receiving")
	put(s, workerFrames, w.Frames.Sending, id, "sending")
	for reason, n := range w.Drops {
		put(s, drops, n, id, reason)
	}
	for _, q := range w.Queues {
		for kind, n := range map[string]uint64{
			"rx_dropped": q.RxDropped, "rx_ring_full": q.RxRingFull, "fill_empty": q.FillEmpty,
			"invalid": q.Invalid, "tx_refused": q.TxRefused, "tx_error": q.TxErrors,
		} {
			put(s, ringErrors, n, q.Interface, strconv.Itoa(q.Queue), kind)
		}
	}
}

func (s scrape) vip(v ctrl.VIPStatus) {
	vip, protocol := v.Key().Endpoint(), string(v.Protocol)
	s.traffic(vipTraffic, v.Traffic, vip, protocol)
	put(s, vipBackends, len(v.Backends), vip, protocol)
	put(s, vipHealthy, v.Healthy, vip, protocol)
	if v.Route != "" {
		put(s, vipAnnounced, one(v.Route == ctrl.Announced), vip, protocol)
	}
	for reason, n := range v.Drops {
		put(s, vipDrops, n, vip, protocol, reason)
	}
	for _, b := range v.Backends {
		backend := b.Name()
		s.traffic(backendTraffic, b.Traffic, vip, protocol, backend)
		put(s, backendHealthy, one(b.State == ctrl.Healthy), vip, protocol, backend)
		put(s, backendWeight, b.Weight, vip, protocol, backend)
	}
}

func (s scrape) traffic(m trafficMetrics, t fastpath.Traffic, labels ...string) {
	in, out := append(slices.Clip(labels), "in"), append(slices.Clip(labels), "out")
	put(s, m.packets, t.PacketsIn, in...)
	put(s, m.packets, t.PacketsOut, out...)
	put(s, m.bytes, t.BytesIn, in...)
	put(s, m.bytes, t.BytesOut, out...)
	put(s, m.opened, t.FlowsOpened, labels...)
	put(s, m.flows, t.Flows, labels...)
}
