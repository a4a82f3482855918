package gateway

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	api "sigs.k8s.io/gateway-api/apis/v1"
)

// A Backend is one backend of a route.
type Backend struct {
	Name   types.NamespacedName
	Weight int
	// These are set unless there is a Fault.
	Service *corev1.Service
	Port    corev1.ServicePort
	Fault   Verdict
}

// Resolve returns the backends of the route that has l's traffic.
func (l *Listener) Resolve(w Cluster) []Backend {
	if len(l.Routes) == 0 {
		return nil
	}
	if s, labelled := l.Routes[0].Object.(*corev1.Service); labelled {
		return []Backend{{Name: types.NamespacedName{Namespace: s.Namespace, Name: s.Name}, Weight: 1, Service: s, Port: *portOf(s, l.Port, l.Protocol)}}
	}
	return l.Routes[0].Resolve(w)
}

// Resolve resolves the backends of a TCPRoute or a UDPRoute.
func (r *Route) Resolve(w Cluster) (list []Backend) {
	for _, ref := range r.Backends {
		s := Backend{Name: types.NamespacedName{Namespace: string(ptr.Deref(ref.Namespace, api.Namespace(r.GetNamespace()))), Name: string(ref.Name)}, Weight: int(ptr.Deref(ref.Weight, 1))}
		s.Fault = r.resolve(w, ref, &s)
		list = append(list, s)
	}
	return list
}

func (r *Route) resolve(w Cluster, ref api.BackendRef, s *Backend) Verdict {
	if ptr.Deref(ref.Group, "") != "" || ptr.Deref(ref.Kind, "Service") != "Service" {
		return Verdict{string(api.RouteReasonInvalidKind), fmt.Sprintf("Backend %s is not a Service. Name one.", s.Name)}
	}
	// Before the lookup, which would tell whether it exists.
	if s.Name.Namespace != r.GetNamespace() && !slices.ContainsFunc(w.Grants(s.Name.Namespace), func(g *api.ReferenceGrant) bool { return r.granted(g, ref.Name) }) {
		return Verdict{string(api.RouteReasonRefNotPermitted), fmt.Sprintf("No ReferenceGrant in namespace %s lets this route use Service %s. Have one created.", s.Name.Namespace, s.Name.Name)}
	}
	service, protocol := w.Service(s.Name), api.ProtocolType(strings.TrimSuffix(r.Kind, "Route"))
	if service == nil {
		return Verdict{string(api.RouteReasonBackendNotFound), fmt.Sprintf("There is no Service %s. Create it, or correct the reference.", s.Name)}
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return Verdict{string(api.RouteReasonInvalidKind), fmt.Sprintf("Service %s is an ExternalName. Name one that has endpoints.", s.Name)}
	}
	port := portOf(service, ptr.Deref(ref.Port, 0), protocol)
	if port == nil {
		return Verdict{string(api.RouteReasonBackendNotFound), fmt.Sprintf("Service %s has no port %d/%s. Add it, or correct the reference.", s.Name, ptr.Deref(ref.Port, 0), protocol)}
	}
	s.Service, s.Port = service, *port
	return Verdict{}
}

func (r *Route) granted(g *api.ReferenceGrant, service api.ObjectName) bool {
	return slices.ContainsFunc(g.Spec.From, func(from api.ReferenceGrantFrom) bool {
		return from.Group == api.GroupName && string(from.Kind) == r.Kind && string(from.Namespace) == r.GetNamespace()
	}) && slices.ContainsFunc(g.Spec.To, func(to api.ReferenceGrantTo) bool {
		return to.Group == "" && to.Kind == "Service" && ptr.Deref(to.Name, service) == service
	})
}

func portOf(s *corev1.Service, number api.PortNumber, protocol api.ProtocolType) *corev1.ServicePort {
	for i, p := range s.Spec.Ports {
		if p.Port == number && string(p.Protocol) == string(protocol) {
			return &s.Spec.Ports[i]
		}
	}
	return nil
}
