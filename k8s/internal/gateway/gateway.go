// Package gateway decides which route attaches to which listener of a Gateway, and which Services it leads to.
// It is pure. The controller and the appliances both decide by it, and so agree.
package gateway

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Kind is the kind of a Gateway.
const Kind = "Gateway"

// Origin returns the origin of a Gateway's VIPs.
func Origin(name types.NamespacedName) string { return name.Namespace + "/" + Kind + "/" + name.Name }

// A Cluster looks up the objects that routes and listeners refer to.
type Cluster interface {
	NamespaceLabels(name string) labels.Set
	// Service returns nil if there is none.
	Service(types.NamespacedName) *corev1.Service
	Grants(namespace string) []*gw.ReferenceGrant
}

// A Verdict is a condition without its type. It has a Reason only if something is wrong.
type Verdict struct {
	Reason, Message string
}

// Refuse returns a Verdict for any of Gateway API's types of reason.
func Refuse[R ~string](reason R, format string, args ...any) Verdict {
	return Verdict{string(reason), fmt.Sprintf(format, args...)}
}

// OK reports whether nothing is wrong.
func (v Verdict) OK() bool { return v.Reason == "" }

// Granted reports whether the controller has given a Gateway addresses.
func Granted(g *gw.Gateway) bool {
	return meta.FindStatusCondition(g.Status.Conditions, v1alpha1.ConditionForwarding) != nil
}

// Refusal says why a Gateway gets no address, whatever its listeners. It goes on serving those that it has.
func Refusal(g *gw.Gateway) Verdict {
	if g.Spec.Infrastructure != nil && g.Spec.Infrastructure.ParametersRef != nil {
		return Refuse(gw.GatewayReasonInvalidParameters,
			"Weir takes no parameters. Remove spec.infrastructure.parametersRef.")
	}
	for _, a := range g.Spec.Addresses {
		if kind := ptr.Deref(a.Type, gw.IPAddressType); kind != gw.IPAddressType {
			return Refuse(gw.GatewayReasonUnsupportedAddress, "Weir has no addresses of type %s. Write IPAddress.", kind)
		}
	}
	return Verdict{}
}
