package gateway

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A Route is a TCPRoute, a UDPRoute, or a Service that has the gateway labels.
type Route struct {
	Kind string
	metav1.Object
	Parents  []gw.ParentReference
	backends []gw.BackendRef
}

func (r *Route) String() string { return r.Kind + " " + r.fullName() }

func (r *Route) fullName() string { return r.GetNamespace() + "/" + r.GetName() }

// IsService reports whether r is a Service that has attached itself by its labels.
func (r *Route) IsService() bool { return r.Kind == "Service" }

// TCP reads a TCPRoute.
func TCP(object *gw.TCPRoute) *Route {
	r := &Route{Kind: "TCPRoute", Object: object, Parents: object.Spec.ParentRefs}
	for _, rule := range object.Spec.Rules {
		r.backends = append(r.backends, rule.BackendRefs...)
	}
	return r
}

// UDP reads a UDPRoute.
func UDP(object *gw.UDPRoute) *Route {
	r := &Route{Kind: "UDPRoute", Object: object, Parents: object.Spec.ParentRefs}
	for _, rule := range object.Spec.Rules {
		r.backends = append(r.backends, rule.BackendRefs...)
	}
	return r
}

// Labelled reads a Service. The Route has no parents unless the Service has the gateway labels.
func Labelled(s *corev1.Service) *Route {
	r := &Route{Kind: "Service", Object: s}
	if g, labelled := NamedBy(s); labelled {
		r.Parents = []gw.ParentReference{{Name: gw.ObjectName(g.Name), Namespace: new(gw.Namespace(g.Namespace))}}
	}
	return r
}

// NamedBy returns the Gateway that a Service's labels name, if it has them.
func NamedBy(s *corev1.Service) (types.NamespacedName, bool) {
	name := types.NamespacedName{
		Namespace: cmp.Or(s.Labels[v1alpha1.LabelGatewayNamespace], s.Namespace),
		Name:      s.Labels[v1alpha1.LabelGatewayName],
	}
	return name, name.Name != ""
}

// Parent returns the object that one of r's references names, and whether that is a Gateway.
func (r *Route) Parent(ref gw.ParentReference) (types.NamespacedName, bool) {
	isGateway := ptr.Deref(ref.Group, gw.GroupName) == gw.GroupName && ptr.Deref(ref.Kind, Kind) == Kind
	return r.qualify(ref.Namespace, ref.Name), isGateway
}

// qualify completes a reference of r's, whose namespace is by default r's own.
func (r *Route) qualify(namespace *gw.Namespace, name gw.ObjectName) types.NamespacedName {
	own := gw.Namespace(r.GetNamespace())
	return types.NamespacedName{Namespace: string(ptr.Deref(namespace, own)), Name: string(name)}
}

// Origins lists the origins of the Gateways that r names.
func (r *Route) Origins() (origins []string) {
	for _, ref := range r.Parents {
		if name, isGateway := r.Parent(ref); isGateway {
			origins = append(origins, Origin(name))
		}
	}
	return origins
}

// byPrecedence is Gateway API's order for routes that want the same listener: by age, and then by name.
func byPrecedence(a, b *Route) int {
	return cmp.Or(
		a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		cmp.Compare(a.fullName(), b.fullName()),
		cmp.Compare(a.Kind, b.Kind),
	)
}
