package gateways

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/internal/gateway"
)

func classRefusal(class *gw.GatewayClass) gateway.Verdict {
	if class.Spec.ParametersRef == nil {
		return gateway.Verdict{}
	}
	return gateway.Refuse(gw.GatewayClassReasonInvalidParameters,
		"Weir takes no parameters. Remove spec.parametersRef from the GatewayClass.")
}

func (r *Reconciler) writeClass(ctx context.Context, class *gw.GatewayClass) error {
	next := class.DeepCopy()
	setCondition(&next.Status.Conditions, next, accepted, classRefusal(class), "Weir serves this class.")
	next.Status.SupportedFeatures = []gw.SupportedFeature{
		{Name: "Gateway"}, {Name: "GatewayAddressEmpty"}, {Name: "GatewayStaticAddresses"},
		{Name: "ReferenceGrant"}, {Name: "TCPRoute"}, {Name: "UDPRoute"},
	}
	if equality.Semantic.DeepEqual(class.Status, next.Status) {
		return nil
	}
	return r.api.Status().Update(ctx, next)
}
