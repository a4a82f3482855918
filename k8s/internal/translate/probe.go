package translate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/weir-lb/weir/ctrl/model"
)

func (t *translation) probe(v model.VIP, port corev1.ServicePort) model.HealthCheck {
	h, asked := model.HealthCheck{Timing: t.Timing}, t.Policy.HealthCheck
	over := corev1.ProtocolTCP
	if asked != nil && asked.Type == model.ProbeUDP {
		over = corev1.ProtocolUDP
	}
	// A probe that names no port is meant for the ports of its own protocol, if there are any.
	if asked != nil && port.Protocol != over && asked.Port == 0 && slices.ContainsFunc(t.Spec.Ports, func(p corev1.ServicePort) bool { return p.Protocol == over }) {
		h.Timing, asked = asked.Timing, nil
	}
	if asked != nil {
		h = *asked
	}
	if i := slices.IndexFunc(t.Spec.Ports, func(p corev1.ServicePort) bool {
		return p.Protocol == over && p.NodePort != 0 && (p.Port == int32(h.Port) || p.TargetPort.IntVal == int32(h.Port))
	}); t.UsesNodes && h.Port != 0 && i >= 0 {
		h.Port = uint16(t.Spec.Ports[i].NodePort)
	}
	switch open := h.Type == "" && h.Port == 0; {
	case open && asked == nil && !t.Probes:
		h.Type = model.ProbeNone
	case open && t.UsesNodes && t.Spec.HealthCheckNodePort != 0:
		h.Type, h.Port, h.Path, h.ExpectStatus = model.ProbeHTTP, uint16(t.Spec.HealthCheckNodePort), "/healthz", model.StatusRange{First: 200, Last: 200}
	}
	unasked := asked == nil && h.Type == ""
	h = h.WithDefaults(v.Protocol)
	h.Implicit = unasked && h.Type != model.ProbeNone
	if !v.Mode.IsDSR() || h.Type == model.ProbeNone {
		return h
	}

	// On the VIP, kube-proxy takes only the Service's ports, and only from its source ranges.
	own := h.Port == 0 && port.Protocol == over
	if h.Direct = len(v.SourceRanges) > 0 || v.Protocol == model.UDP && !own; own && !h.Direct {
		h.Proxied, h.ProxyPort = true, uint16(port.NodePort)
		return h
	}
	if h.Port = cmp.Or(h.Port, uint16(port.NodePort)); h.Port != 0 {
		return h
	}
	if asked != nil {
		t.problem("port %d has no node port for the policy's probe, so it is not probed; name a port in healthCheck", port.Port)
	}
	return model.HealthCheck{Type: model.ProbeNone, Timing: h.Timing}
}
