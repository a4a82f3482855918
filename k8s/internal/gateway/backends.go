package gateway

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"
)

// A Backend is a Service that a route gives a share of its traffic.
type Backend struct {
	Name   types.NamespacedName
	Weight int
	// Service and Port are set unless there is a Fault.
	Service *corev1.Service
	Port    corev1.ServicePort
	Fault   Verdict
}

// Resolve returns the backends of the route that has l's traffic.
func (l *Listener) Resolve(c Cluster) []Backend {
	if len(l.Routes) == 0 {
		return nil
	}
	s, labelled := l.Routes[0].Object.(*corev1.Service)
	if !labelled {
		return l.Routes[0].Resolve(c)
	}
	name := types.NamespacedName{Namespace: s.Namespace, Name: s.Name}
	return []Backend{{Name: name, Weight: 1, Service: s, Port: *portOf(s, l.Port, l.Protocol)}}
}

// Resolve returns the backends of a TCPRoute or a UDPRoute.
func (r *Route) Resolve(c Cluster) (list []Backend) {
	for _, ref := range r.backends {
		list = append(list, r.lookUp(c, ref))
	}
	return list
}

func (r *Route) lookUp(c Cluster, ref gw.BackendRef) Backend {
	name := r.qualify(ref.Namespace, ref.Name)
	b := Backend{Name: name, Weight: int(ptr.Deref(ref.Weight, 1))}
	fail := func(reason gw.RouteConditionReason, format string, args ...any) Backend {
		b.Fault = Refuse(reason, format, args...)
		return b
	}
	if ptr.Deref(ref.Group, "") != "" || ptr.Deref(ref.Kind, "Service") != "Service" {
		return fail(gw.RouteReasonInvalidKind, "Backend %s is not a Service. Name one.", name)
	}
	// The grant comes first, or else the verdict would tell whether another namespace has such a Service.
	if !r.mayUse(c, name) {
		return fail(gw.RouteReasonRefNotPermitted,
			"No ReferenceGrant in namespace %s lets this route use Service %s. Have one created.", name.Namespace,
			name.Name)
	}
	service := c.Service(name)
	if service == nil {
		return fail(gw.RouteReasonBackendNotFound, "There is no Service %s. Create it, or correct the reference.", name)
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return fail(gw.RouteReasonInvalidKind, "Service %s is an ExternalName. Name one that has endpoints.", name)
	}
	number := ptr.Deref(ref.Port, 0)
	protocol := gw.ProtocolType(strings.TrimSuffix(r.Kind, "Route"))
	port := portOf(service, number, protocol)
	if port == nil {
		return fail(gw.RouteReasonBackendNotFound, "Service %s has no port %d/%s. Add it, or correct the reference.",
			name, number, protocol)
	}
	b.Service = service
	b.Port = *port
	return b
}

// mayUse reports whether a Service is in r's namespace, or a ReferenceGrant opens it to r.
func (r *Route) mayUse(c Cluster, service types.NamespacedName) bool {
	if service.Namespace == r.GetNamespace() {
		return true
	}
	fromRoute := func(from gw.ReferenceGrantFrom) bool {
		return from.Group == gw.GroupName && string(from.Kind) == r.Kind && string(from.Namespace) == r.GetNamespace()
	}
	toService := func(to gw.ReferenceGrantTo) bool {
		return to.Group == "" && to.Kind == "Service" && (to.Name == nil || string(*to.Name) == service.Name)
	}
	return slices.ContainsFunc(c.Grants(service.Namespace), func(g *gw.ReferenceGrant) bool {
		return slices.ContainsFunc(g.Spec.From, fromRoute) && slices.ContainsFunc(g.Spec.To, toService)
	})
}

func portOf(s *corev1.Service, number gw.PortNumber, protocol gw.ProtocolType) *corev1.ServicePort {
	for i, p := range s.Spec.Ports {
		if p.Port == number && string(p.Protocol) == string(protocol) {
			return &s.Spec.Ports[i]
		}
	}
	return nil
}
