package groups

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func TestAServedAddressOutlastsItsPoolInItsGroup(t *testing.T) {
	lan := &v1alpha1.AddressPool{
		ObjectMeta: metav1.ObjectMeta{Name: "lan"},
		Spec:       v1alpha1.AddressPoolSpec{Addresses: []v1alpha1.Addresses{"10.0.0.1-10.0.0.9"}},
	}
	served := slices.Values([]netip.Addr{netip.MustParseAddr("10.0.0.2")})
	members := []Member{{Name: "a"}, {Name: "b"}}
	var h PoolSet
	expect := func(want string, lacksOrphans bool, pools ...*v1alpha1.AddressPool) {
		t.Helper()
		h = ReadPools(h, pools, served)
		g := h.Join(nil, members, "a", lacksOrphans)[0]
		if got := fmt.Sprint(g.ID, g.Ranges, g.Priority, g.Preempt, g.Refusal != ""); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect("0 [{10.0.0.1 10.0.0.9 invalid IP false}] 250 false true", false, lan)
	lan.Status.VRRP = &v1alpha1.PoolVRRP{ID: 7, AdvertInterval: "1s", SNATAddresses: []v1alpha1.Address{"10.0.0.9"}}
	expect("7 [{10.0.0.1 10.0.0.9 10.0.0.9 false}] 250 false false", false, lan)
	expect("7 [{10.0.0.2 10.0.0.2 10.0.0.9 false}] 250 true false", false)
	expect("7 [{10.0.0.2 10.0.0.2 10.0.0.9 false}] 2 true false", true)
	lan.Status.VRRP = nil
	expect("7 [{10.0.0.1 10.0.0.9 10.0.0.9 false}] 250 false false", false, lan)
}
