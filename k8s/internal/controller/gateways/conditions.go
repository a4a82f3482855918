package gateways

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/internal/controller/status"
	"github.com/weir-lb/weir/k8s/internal/gateway"
)

// These are types of condition. Each is also the condition's reason while it holds.
const (
	accepted     = string(gw.GatewayConditionAccepted)
	programmed   = string(gw.GatewayConditionProgrammed)
	resolvedRefs = string(gw.RouteConditionResolvedRefs)
)

// setCondition sets a condition that holds if v is OK. Its message is that of v, or else otherwise.
func setCondition(
	conditions *[]metav1.Condition, object client.Object, kind string, v gateway.Verdict, otherwise string,
) metav1.Condition {
	c := status.Condition(object, kind, v.OK(), cmp.Or(v.Reason, kind), cmp.Or(v.Message, otherwise))
	meta.SetStatusCondition(conditions, c)
	return c
}
