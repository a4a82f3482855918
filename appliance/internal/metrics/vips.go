package metrics

import (
	"slices"

	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

var (
	vipTraffic     = trafficOf("vip", "vip", "protocol")
	vipDrops       = counter("vip_drops", "Packets that a VIP refused.", "vip", "protocol", "reason")
	vipBackends    = gauge("vip_backends", "A VIP's backends.", "vip", "protocol")
	vipHealthy     = gauge("vip_healthy_backends", "A VIP's healthy backends.", "vip", "protocol")
	backendTraffic = trafficOf("backend", "vip", "protocol", "backend")
	backendHealthy = gauge("backend_healthy", "Whether a backend is reachable and passes its probe.",
		"vip", "protocol", "backend")
	backendWeight = gauge("backend_weight", "A backend's weight.", "vip", "protocol", "backend")

	synProxyActive  = gauge("vip_syn_proxy_active", "Whether SYNs are answered with cookies.", "vip", "protocol", "mode")
	cookiesSent     = counter("vip_syn_cookies_sent", "SYNs that were answered with a cookie.", "vip", "protocol")
	cookiesAccepted = counter("vip_syn_cookies_accepted", "Cookies that came back and opened a flow.", "vip", "protocol")
)

// VIPs and backends count their traffic alike.
type trafficMetrics struct {
	packets, bytes, opened, flows, dormant metric
}

func trafficOf(what string, labels ...string) trafficMetrics {
	directed := append(slices.Clone(labels), "direction")
	return trafficMetrics{
		counter(what+"_packets", "Packets forwarded from clients (in) and to them (out).", directed...),
		counter(what+"_bytes", "IP bytes forwarded from clients (in) and to them (out).", directed...),
		counter(what+"_flows_opened", "Flows that were added to the table.", labels...),
		gauge(what+"_flows", "Flows that are open.", labels...),
		gauge(what+"_dormant_flows", "DSR connections that have fallen silent, and do not count as open.", labels...),
	}
}

func (s scrape) vip(v ctrl.VIPStatus) {
	vip := v.Key().Endpoint()
	protocol := string(v.Protocol)
	s.traffic(vipTraffic, v.Traffic, v.Mode, vip, protocol)
	put(s, vipBackends, len(v.Backends), vip, protocol)
	put(s, vipHealthy, v.Healthy, vip, protocol)
	if v.Route != "" {
		put(s, vipAnnounced, flag(v.Route == ctrl.Announced), vip, protocol)
	}
	if p := v.SYNProxy; p.Mode != model.ProxyNever {
		put(s, synProxyActive, flag(p.Active), vip, protocol, string(p.Mode))
		put(s, cookiesSent, p.Cookies, vip, protocol)
		put(s, cookiesAccepted, p.Accepted, vip, protocol)
	}
	for reason, n := range v.Drops {
		put(s, vipDrops, n, vip, protocol, reason)
	}
	for _, b := range v.Backends {
		backend := b.Name()
		s.traffic(backendTraffic, b.Traffic, v.Mode, vip, protocol, backend)
		put(s, backendHealthy, flag(b.State == ctrl.Healthy), vip, protocol, backend)
		put(s, backendWeight, b.Weight, vip, protocol, backend)
	}
}

func (s scrape) traffic(m trafficMetrics, t fastpath.Traffic, mode model.Mode, labels ...string) {
	in := append(slices.Clip(labels), "in")
	out := append(slices.Clip(labels), "out")
	put(s, m.packets, t.PacketsIn, in...)
	put(s, m.packets, t.PacketsOut, out...)
	put(s, m.bytes, t.BytesIn, in...)
	put(s, m.bytes, t.BytesOut, out...)
	put(s, m.opened, t.FlowsOpened, labels...)
	put(s, m.flows, t.Flows, labels...)
	if mode.IsDSR() || t.DormantFlows > 0 { // a large cluster has too many series for one that is always zero
		put(s, m.dormant, t.DormantFlows, labels...)
	}
}
