package gateway

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"
)

// A Listener is a listener of a Gateway, validated and with its routes attached.
type Listener struct {
	gw.Listener
	// Refusal says why it is not served.
	Refusal Verdict
	// Kind is the kind of route that it takes. It is empty if it takes none.
	Kind string
	// UnsupportedKinds lists the kinds in its allowedRoutes that cannot attach to it.
	UnsupportedKinds []string
	// Routes are attached to it. The first, which is the oldest, has the traffic.
	Routes []*Route

	gateway types.NamespacedName
}

// Valid reports whether l is served.
func (l *Listener) Valid() bool { return l.Refusal.OK() }

var routeKinds = map[gw.ProtocolType]string{gw.TCPProtocolType: "TCPRoute", gw.UDPProtocolType: "UDPRoute"}

// Listeners attaches routes to the listeners of g. It ignores the routes that name only other Gateways.
func Listeners(c Cluster, g *gw.Gateway, routes []*Route) (list []*Listener) {
	routes = slices.SortedFunc(slices.Values(routes), byPrecedence)
	for _, spec := range g.Spec.Listeners {
		l := newListener(g, spec)
		for _, r := range routes {
			named := slices.ContainsFunc(r.Parents, func(ref gw.ParentReference) bool { return l.namedBy(r, ref) })
			if named && l.allowsKind(r) && l.allowsNamespace(c, r.GetNamespace()) {
				l.Routes = append(l.Routes, r)
			}
		}
		list = append(list, l)
	}
	return list
}

func newListener(g *gw.Gateway, spec gw.Listener) *Listener {
	l := &Listener{
		Listener: spec,
		Kind:     routeKinds[spec.Protocol],
		gateway:  types.NamespacedName{Namespace: g.Namespace, Name: g.Name},
	}
	switch {
	case l.Kind == "":
		l.Refusal = Refuse(gw.ListenerReasonUnsupportedProtocol,
			"Weir serves only TCP and UDP. Use one of those, or another GatewayClass.")
	case spec.Protocol == gw.TCPProtocolType && hasLayer7Listener(g, spec.Port):
		l.Refusal = Refuse(gw.ListenerReasonProtocolConflict,
			"A listener of another protocol over TCP has the same port. Remove that one.")
	}
	if spec.AllowedRoutes == nil || len(spec.AllowedRoutes.Kinds) == 0 {
		return l
	}
	for _, k := range spec.AllowedRoutes.Kinds {
		if ptr.Deref(k.Group, gw.GroupName) != gw.GroupName || string(k.Kind) != l.Kind {
			l.UnsupportedKinds = append(l.UnsupportedKinds, string(k.Kind))
		}
	}
	if len(l.UnsupportedKinds) == len(spec.AllowedRoutes.Kinds) {
		l.Kind = ""
	}
	return l
}

func hasLayer7Listener(g *gw.Gateway, port gw.PortNumber) bool {
	layer7 := []gw.ProtocolType{gw.HTTPProtocolType, gw.HTTPSProtocolType, gw.TLSProtocolType}
	return slices.ContainsFunc(g.Spec.Listeners, func(l gw.Listener) bool {
		return l.Port == port && slices.Contains(layer7, l.Protocol)
	})
}

func (l *Listener) namedBy(r *Route, ref gw.ParentReference) bool {
	name, isGateway := r.Parent(ref)
	if !isGateway || name != l.gateway {
		return false
	}
	return ptr.Deref(ref.SectionName, l.Name) == l.Name && ptr.Deref(ref.Port, l.Port) == l.Port
}

// allowsKind lets a labelled Service attach if it has the listener's port.
func (l *Listener) allowsKind(r *Route) bool {
	if s, labelled := r.Object.(*corev1.Service); labelled {
		return l.Kind != "" && portOf(s, l.Port, l.Protocol) != nil
	}
	return r.Kind == l.Kind
}

func (l *Listener) allowsNamespace(c Cluster, namespace string) bool {
	allowed := ptr.Deref(l.AllowedRoutes, gw.AllowedRoutes{})
	namespaces := ptr.Deref(allowed.Namespaces, gw.RouteNamespaces{})
	switch ptr.Deref(namespaces.From, gw.NamespacesFromSame) {
	case gw.NamespacesFromAll:
		return true
	case gw.NamespacesFromSame:
		return namespace == l.gateway.Namespace
	case gw.NamespacesFromSelector:
		selector, err := metav1.LabelSelectorAsSelector(namespaces.Selector)
		return err == nil && selector.Matches(c.NamespaceLabels(namespace))
	}
	return false
}

// Accepts returns the Accepted condition of one reference of a route to the Gateway that has these listeners.
func Accepts(listeners []*Listener, r *Route, ref gw.ParentReference) Verdict {
	var named, attached, shadowed []string
	for _, l := range listeners {
		if !l.namedBy(r, ref) {
			continue
		}
		named = append(named, string(l.Name))
		place := slices.Index(l.Routes, r)
		if place >= 0 {
			attached = append(attached, string(l.Name))
		}
		if place > 0 {
			shadowed = append(shadowed, string(l.Name))
		}
	}
	switch {
	case len(named) == 0:
		return Refuse(gw.RouteReasonNoMatchingParent,
			"The Gateway has no listener with that sectionName and port. Correct the reference.")
	case len(attached) == 0:
		return Refuse(gw.RouteReasonNotAllowedByListeners,
			"No listener among %s takes a %s from namespace %s. See their protocol and allowedRoutes.",
			strings.Join(named, ", "), r.Kind, r.GetNamespace())
	case len(shadowed) > 0:
		return Verdict{
			Message: fmt.Sprintf("The route is attached, but an older one has the traffic of %s.",
				strings.Join(shadowed, ", ")),
		}
	}
	return Verdict{Message: "The route is attached."}
}
