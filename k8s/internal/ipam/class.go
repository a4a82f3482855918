package ipam

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A Class says which Services are ours.
type Class struct {
	Name    string
	Default bool // also those that name no class
}

// Owns reports whether s is a LoadBalancer Service that passes the class check.
func (c Class) Owns(s *corev1.Service) bool {
	if class := s.Spec.LoadBalancerClass; class != nil {
		return *class == c.Name
	}
	return c.Default && s.Spec.Type == corev1.ServiceTypeLoadBalancer
}

// marked reports whether a controller of ours has written to s.
func marked(s *corev1.Service) bool {
	return slices.Contains(s.Finalizers, v1alpha1.Finalizer) ||
		meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionServiceReady) != nil
}

// Holds reports whether the addresses that s shows are from a controller of ours.
func Holds(s *corev1.Service) bool {
	return granted(s, v1alpha1.ConditionForwarding) != "" && !overwritten(s)
}

// granted returns the message of a condition, or nothing.
func granted(s *corev1.Service, condition string) string {
	if c := meta.FindStatusCondition(s.Status.Conditions, condition); c != nil {
		return c.Message
	}
	return ""
}

// shown returns the addresses in the status of s.
func shown(s *corev1.Service) (addrs []netip.Addr) {
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		if addr, err := netip.ParseAddr(ingress.IP); err == nil {
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs
}
