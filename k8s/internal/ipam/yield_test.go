package ipam

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestTheOlderOfTwoServicesThatPinOneAddressIsPlannedFirst(t *testing.T) {
	pinning := func(name string, created int64) corev1.Service {
		var s corev1.Service
		s.ObjectMeta = metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.Unix(created, 0)}
		s.Spec.Type = corev1.ServiceTypeLoadBalancer
		s.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
		s.Spec.LoadBalancerIP = "203.0.113.1"
		return s
	}
	older := pinning("z", 1)
	newer := pinning("a", 2)
	l := ledgerOfFour(Probes{})
	l.Adopt([]corev1.Service{newer, older}, func(types.NamespacedName) {})

	namespace := new(metav1.ObjectMeta)
	if plan := l.Plan(&newer, namespace); !plan.Wait {
		t.Fatalf("the newer does not wait: %+v", plan)
	}
	if plan := l.Plan(&older, namespace); len(plan.addrs) != 1 {
		t.Fatalf("the older gets %+v", plan)
	}
	if plan := l.Plan(&newer, namespace); plan.Wait || plan.ready().Reason != ReasonAddressInUse {
		t.Fatalf("the newer gets %+v", plan)
	}
}
