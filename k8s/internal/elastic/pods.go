package elastic

import (
	"iter"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// readSelector returns the selectors of namespaces and of pods.
func readSelector(r *spec.Reader, s v1alpha1.Pods) (namespaces, pods labels.Selector) {
	parse := func(field string, s *metav1.LabelSelector) labels.Selector {
		selector, err := metav1.LabelSelectorAsSelector(s)
		if err != nil {
			r.Add(field, err.Error())
			return labels.Nothing()
		}
		if s == nil {
			return labels.Everything()
		}
		return selector
	}
	if s.Namespace == "" && s.NamespaceSelector == nil {
		r.Add("namespace", "is required, or else namespaceSelector; write namespaceSelector: {} for all")
		return labels.Nothing(), labels.Nothing()
	}
	return parse("namespaceSelector", s.NamespaceSelector), parse("podSelector", s.PodSelector)
}

// selected yields the pods that have an address in the family of like.
func (r *Resolver) selected(s v1alpha1.Pods, like netip.Addr) iter.Seq2[netip.Addr, *corev1.Pod] {
	namespaces, selector := readSelector(new(spec.Reader), s)
	return func(yield func(netip.Addr, *corev1.Pod) bool) {
		for i := range r.namespaces {
			n := &r.namespaces[i]
			named := s.Namespace == "" || spec.Word(s.Namespace) == n.Name
			if !named || !namespaces.Matches(labels.Set(n.Labels)) {
				continue
			}
			for _, pod := range r.pods[n.Name] {
				addr := addrOf(pod, like)
				if !addr.IsValid() || !selector.Matches(labels.Set(pod.Labels)) {
					continue
				}
				if !yield(addr, pod) {
					return
				}
			}
		}
	}
}

// addrOf returns a pod's address in the family of like. It returns none for a pod that has its node's address, or has
// finished and so may have passed its own on.
func addrOf(pod *corev1.Pod, like netip.Addr) netip.Addr {
	if pod.Spec.HostNetwork || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return netip.Addr{}
	}
	for _, ip := range pod.Status.PodIPs {
		if addr := v1alpha1.IP(ip.IP).Addr(); model.Routable(addr) && addr.Is4() == like.Is4() {
			return addr
		}
	}
	return netip.Addr{}
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Trim leaves of a pod what a Resolver reads.
func Trim(pod *corev1.Pod) {
	var ready []corev1.PodCondition
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			ready = append(ready, c)
		}
	}
	pod.Annotations = nil
	pod.ManagedFields = nil
	pod.OwnerReferences = nil
	pod.Spec = corev1.PodSpec{HostNetwork: pod.Spec.HostNetwork}
	pod.Status = corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs, Conditions: ready}
}
