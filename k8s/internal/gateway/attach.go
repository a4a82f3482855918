// Package gateway says which route has which listener of a Gateway, and where that leads. It
// is pure. The controller and the appliances both judge by it, and so agree.
package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	api "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Kind is that of a Gateway.
const Kind = "Gateway"

// Origin returns that of a Gateway's VIPs.
func Origin(name types.NamespacedName) string { return name.Namespace + "/" + Kind + "/" + name.Name }

// A Cluster is what lies around the Gateways.
type Cluster interface {
	// Namespace returns its labels.
	Namespace(name string) labels.Set
	// Service returns nil if there is none.
	Service(types.NamespacedName) *corev1.Service
	Grants(namespace string) []*api.ReferenceGrant
}

// A Route is a TCPRoute, a UDPRoute, or a Service that has the gateway labels.
type Route struct {
	Kind string
	metav1.Object
	Parents  []api.ParentReference
	Backends []api.BackendRef
}

func (r *Route) String() string { return r.Kind + " " + r.GetNamespace() + "/" + r.GetName() }

// TCP reads a TCPRoute.
func TCP(object *api.TCPRoute) *Route {
	r := &Route{Kind: "TCPRoute", Object: object, Parents: object.Spec.ParentRefs}
	for _, rule := range object.Spec.Rules {
		r.Backends = append(r.Backends, rule.BackendRefs...)
	}
	return r
}

// UDP reads a UDPRoute.
func UDP(object *api.UDPRoute) *Route {
	r := &Route{Kind: "UDPRoute", Object: object, Parents: object.Spec.ParentRefs}
	for _, rule := range object.Spec.Rules {
		r.Backends = append(r.Backends, rule.BackendRefs...)
	}
	return r
}

// NamedBy returns the Gateway that a Service's labels name, if it has them.
func NamedBy(s *corev1.Service) (types.NamespacedName, bool) {
	name := types.NamespacedName{Namespace: cmp.Or(s.Labels[v1alpha1.LabelGatewayNamespace], s.Namespace), Name: s.Labels[v1alpha1.LabelGatewayName]}
	return name, name.Name != ""
}

// Labelled reads a Service. It has no parents unless it has the gateway labels.
func Labelled(s *corev1.Service) *Route {
	r := &Route{Kind: "Service", Object: s}
	if g, labelled := NamedBy(s); labelled {
		r.Parents = []api.ParentReference{{Name: api.ObjectName(g.Name), Namespace: new(api.Namespace(g.Namespace))}}
	}
	return r
}

// Parent returns the Gateway that one of r's references names, if it names one.
func (r *Route) Parent(ref api.ParentReference) (types.NamespacedName, bool) {
	name := types.NamespacedName{Namespace: string(ptr.Deref(ref.Namespace, api.Namespace(r.GetNamespace()))), Name: string(ref.Name)}
	return name, ptr.Deref(ref.Group, api.GroupName) == api.GroupName && ptr.Deref(ref.Kind, Kind) == Kind
}

// Origins lists those of the Gateways that r names.
func (r *Route) Origins() (origins []string) {
	for _, ref := range r.Parents {
		if name, ok := r.Parent(ref); ok {
			origins = append(origins, Origin(name))
		}
	}
	return origins
}

// A Verdict is a condition without its type. An empty Reason is the good one.
type Verdict struct {
	Reason, Message string
}

// A Listener is one that has been judged.
type Listener struct {
	api.Listener
	// Refusal says why it is not served.
	Refusal Verdict
	// Kind is that of the routes that it takes, if it takes any. UnsupportedKinds lists those that it names in vain.
	Kind             string
	UnsupportedKinds []string
	// Routes are those that are attached. The first, which is the oldest, has the traffic.
	Routes []*Route

	gateway *api.Gateway
}

var routeKinds = map[api.ProtocolType]string{api.TCPProtocolType: "TCPRoute", api.UDPProtocolType: "UDPRoute"}

// Listeners attaches routes, among which may be those of other Gateways.
func Listeners(w Cluster, g *api.Gateway, routes []*Route) (list []*Listener) {
	routes = slices.SortedFunc(slices.Values(routes), func(a, b *Route) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetNamespace()+"/"+a.GetName(), b.GetNamespace()+"/"+b.GetName()), cmp.Compare(a.Kind, b.Kind))
	})
	for _, spec := range g.Spec.Listeners {
		l := judge(g, spec)
		for _, r := range routes {
			if slices.ContainsFunc(r.Parents, func(ref api.ParentReference) bool { return l.namedBy(r, ref) }) && l.allows(w, r) {
				l.Routes = append(l.Routes, r)
			}
		}
		list = append(list, l)
	}
	return list
}

func judge(g *api.Gateway, spec api.Listener) *Listener {
	l := &Listener{Listener: spec, Kind: routeKinds[spec.Protocol], gateway: g}
	overTCP := func(other api.Listener) bool {
		return other.Port == spec.Port && slices.Contains([]api.ProtocolType{api.HTTPProtocolType, api.HTTPSProtocolType, api.TLSProtocolType}, other.Protocol)
	}
	if l.Kind == "" {
		l.Refusal = Verdict{string(api.ListenerReasonUnsupportedProtocol), "Weir serves only TCP and UDP. Use one of those, or another GatewayClass."}
	} else if spec.Protocol == api.TCPProtocolType && slices.ContainsFunc(g.Spec.Listeners, overTCP) {
		l.Refusal = Verdict{string(api.ListenerReasonProtocolConflict), "A listener of another protocol over TCP has the same port. Remove that one."}
	}
	if spec.AllowedRoutes == nil || len(spec.AllowedRoutes.Kinds) == 0 {
		return l
	}
	for _, k := range spec.AllowedRoutes.Kinds {
		if ptr.Deref(k.Group, api.GroupName) != api.GroupName || string(k.Kind) != l.Kind {
			l.UnsupportedKinds = append(l.UnsupportedKinds, string(k.Kind))
		}
	}
	if len(l.UnsupportedKinds) == len(spec.AllowedRoutes.Kinds) {
		l.Kind = ""
	}
	return l
}

func (l *Listener) namedBy(r *Route, ref api.ParentReference) bool {
	name, ok := r.Parent(ref)
	return ok && name.Namespace == l.gateway.Namespace && name.Name == l.gateway.Name && ptr.Deref(ref.SectionName, l.Name) == l.Name && ptr.Deref(ref.Port, l.Port) == l.Port
}

func (l *Listener) allows(w Cluster, r *Route) bool {
	if s, labelled := r.Object.(*corev1.Service); l.Kind == "" || labelled && portOf(s, l.Port, l.Protocol) == nil || !labelled && r.Kind != l.Kind {
		return false
	}
	namespaces := ptr.Deref(ptr.Deref(l.AllowedRoutes, api.AllowedRoutes{}).Namespaces, api.RouteNamespaces{})
	switch ptr.Deref(namespaces.From, api.NamespacesFromSame) {
	case api.NamespacesFromAll:
		return true
	case api.NamespacesFromSame:
		return r.GetNamespace() == l.gateway.Namespace
	case api.NamespacesFromSelector:
		selector, err := metav1.LabelSelectorAsSelector(namespaces.Selector)
		return err == nil && selector.Matches(w.Namespace(r.GetNamespace()))
	}
	return false
}

// Accepts judges one reference of a route to the Gateway that has these listeners.
func Accepts(listeners []*Listener, r *Route, ref api.ParentReference) Verdict {
	var named, lost []string
	attached := false
	for _, l := range listeners {
		if !l.namedBy(r, ref) {
			continue
		}
		place := slices.Index(l.Routes, r)
		if named, attached = append(named, string(l.Name)), attached || place >= 0; place > 0 {
			lost = append(lost, string(l.Name))
		}
	}
	switch {
	case len(named) == 0:
		return Verdict{string(api.RouteReasonNoMatchingParent), "The Gateway has no listener with that sectionName and port. Correct the reference."}
	case !attached:
		return Verdict{string(api.RouteReasonNotAllowedByListeners), fmt.Sprintf("No listener among %s takes a %s from namespace %s. See their protocol and allowedRoutes.", strings.Join(named, ", "), r.Kind, r.GetNamespace())}
	case len(lost) > 0:
		return Verdict{Message: fmt.Sprintf("The route is attached, but an older one has the traffic of %s.", strings.Join(lost, ", "))}
	}
	return Verdict{Message: "The route is attached."}
}

// Refusal says why a Gateway gets no address, whatever its listeners. It goes on serving those that it has.
func Refusal(g *api.Gateway) Verdict {
	if g.Spec.Infrastructure != nil && g.Spec.Infrastructure.ParametersRef != nil {
		return Verdict{string(api.GatewayReasonInvalidParameters), "Weir takes no parameters. Remove spec.infrastructure.parametersRef."}
	}
	for _, a := range g.Spec.Addresses {
		if kind := ptr.Deref(a.Type, api.IPAddressType); kind != api.IPAddressType {
			return Verdict{string(api.GatewayReasonUnsupportedAddress), fmt.Sprintf("Weir has no addresses of type %s. Write IPAddress.", kind)}
		}
	}
	return Verdict{}
}
