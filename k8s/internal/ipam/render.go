package ipam

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/policy"
)

// Render makes s show the plan. All of that can go in one write to its status.
func (p Plan) Render(s *corev1.Service, wanted v1alpha1.Forwarding) {
	has := len(p.addrs) > 0
	if !has {
		p.pool, p.key = "", ""
		RemoveFinalizer(s)
	} else if !slices.Contains(s.Finalizers, v1alpha1.Finalizer) {
		s.Finalizers = append(s.Finalizers, v1alpha1.Finalizer)
	}

	// Under Proxy, kube-proxy leaves the address alone, so that clients in the cluster go through Weir too.
	method, mode := forwarding(s, wanted), corev1.LoadBalancerIPModeProxy
	if named, _ := policy.Named(wanted); named.Mode().IsDSR() {
		mode = corev1.LoadBalancerIPModeVIP
	}
	if has || Holds(s) { // what another load balancer gave stays, until there is something to replace it
		s.Status.LoadBalancer.Ingress = nil
	}
	for _, addr := range p.addrs {
		s.Status.LoadBalancer.Ingress = append(s.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: addr.String(), IPMode: &mode, Ports: p.ports})
	}

	set := func(c metav1.Condition, present bool) {
		if c.ObservedGeneration = s.Generation; present {
			meta.SetStatusCondition(&s.Status.Conditions, c)
		} else {
			meta.RemoveStatusCondition(&s.Status.Conditions, c.Type)
		}
	}
	set(p.ready(), has || p.refusal != nil)
	set(method, has)
	v1alpha1.SetProbing(&s.Status.Conditions, p.probing, s.Generation)
	set(metav1.Condition{Type: v1alpha1.ConditionPool, Status: metav1.ConditionTrue, Reason: "Granted", Message: p.pool}, p.pool != "")
	set(metav1.Condition{Type: v1alpha1.ConditionShared, Status: metav1.ConditionTrue, Reason: "Granted", Message: p.key}, p.key != "")
}

// RemoveFinalizer lets s be deleted.
func RemoveFinalizer(s *corev1.Service) {
	s.Finalizers = slices.DeleteFunc(s.Finalizers, func(f string) bool { return f == v1alpha1.Finalizer })
}

func (p Plan) ready() metav1.Condition {
	var addrs []string
	for _, addr := range p.addrs {
		addrs = append(addrs, addr.String())
	}
	c := metav1.Condition{
		Type: v1alpha1.ConditionServiceReady, Status: metav1.ConditionTrue,
		Reason: ReasonAssigned, Message: fmt.Sprintf("The Service has %s.%s", strings.Join(addrs, " and "), p.remark),
	}
	if p.refusal != nil {
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, p.refusal.Reason, p.refusal.Message
	} else if p.outsidePool {
		c.Reason = ReasonOutsidePools
		c.Message += " It keeps an address that no AddressPool offers any more, which only the appliances that already serve it will serve. Add that to a pool again, or pin another." + p.invalidPools
	}
	return c
}

// Explain returns the message of the condition Forwarding.
func Explain(method v1alpha1.Forwarding) string {
	return map[v1alpha1.Forwarding]string{
		v1alpha1.ForwardToPods:           "Appliances are told to forward to the pods, which see an appliance's address.",
		v1alpha1.ForwardToNodePorts:      "Appliances are told to forward to the node ports.",
		v1alpha1.ForwardByNATToPods:      "Appliances are told to forward to the pods, which see the client. Replies must be routed through the appliance.",
		v1alpha1.ForwardByNATToNodePorts: "Appliances are told to forward to the node ports. Replies must be routed through the appliance.",
		v1alpha1.ForwardByDSR:            "Appliances are told to hand packets to the nodes, which answer clients directly.",
		v1alpha1.ForwardByIPIP:           "Appliances are told to send packets through IPIP tunnels to the nodes, which answer clients directly. The nodes must end those, as the chart's decap does.",
		v1alpha1.ForwardByGRE:            "Appliances are told to send packets through GRE tunnels to the nodes, which answer clients directly. The nodes must end those, as the chart's decap does.",
	}[method]
}

func forwarding(s *corev1.Service, wanted v1alpha1.Forwarding) metav1.Condition {
	message := Explain(wanted)
	if method, _ := policy.Named(wanted); method.ToNodePorts() && slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return p.NodePort == 0 }) {
		wanted, message = method.ToPods(), "Appliances are told to forward to the pods, since a port has no node port. If they cannot reach pods, set allocateLoadBalancerNodePorts: true."
	}
	return metav1.Condition{Type: v1alpha1.ConditionForwarding, Status: metav1.ConditionTrue, Reason: string(wanted), Message: message}
}
