package ipam

import (
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

func TestAFindingQueuesOnlyTheServiceThatWaitsForIt(t *testing.T) {
	ledger := NewLedger(class)
	ledger.SetPools(pool.ParseAll([]*v1alpha1.AddressPool{{
		ObjectMeta: metav1.ObjectMeta{Name: "p"},
		Spec:       v1alpha1.AddressPoolSpec{Addresses: []v1alpha1.Addresses{"10.0.0.1-10.0.0.9"}},
	}}))
	ledger.SetProbes(Probes{AnyRunning: true, Unrouted: true})
	var queued []string
	ledger.Adopt(nil, func(n name) { queued = append(queued, n.Name) })
	candidates := make(map[string]netip.Addr)
	for _, service := range []string{"a", "b", "c"} {
		s := &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "x", Name: service},
			Spec: corev1.ServiceSpec{
				Type:       corev1.ServiceTypeLoadBalancer,
				IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
			},
		}
		candidates[service] = ledger.Plan(s, &metav1.ObjectMeta{Name: "x"}).probing[0]
	}

	expect := func(probes Probes, want ...string) {
		t.Helper()
		queued = nil
		ledger.SetProbes(probes)
		if !slices.Equal(queued, want) {
			t.Errorf("queued %v, want %v", queued, want)
		}
	}
	free := map[netip.Addr]bool{candidates["a"]: true}
	inUse := map[netip.Addr]string{candidates["b"]: "a printer"}
	expect(Probes{AnyRunning: true, Unrouted: true, Free: free}, "a")
	expect(Probes{AnyRunning: true, Unrouted: true, Free: free, InUse: inUse}, "b")
	expect(Probes{AnyRunning: true, Free: free, InUse: inUse}, "a", "b", "c")
}
