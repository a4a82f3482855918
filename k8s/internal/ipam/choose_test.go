package ipam

import (
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

// ledgerOfFour has the pool 203.0.113.0/30, all of which is known to be free.
func ledgerOfFour(probes Probes) *Ledger {
	var object v1alpha1.AddressPool
	object.Spec.Addresses = append(object.Spec.Addresses, "203.0.113.0/30")
	probes.AnyRunning = true
	probes.Free = make(map[netip.Addr]bool)
	for last := range byte(4) {
		probes.Free[netip.AddrFrom4([4]byte{203, 0, 113, last})] = true
	}
	l := NewLedger(class)
	l.SetPools([]*pool.Pool{pool.Parse(&object)})
	l.SetProbes(probes)
	return l
}

// ask returns the message that a new Service gets.
func ask(l *Ledger, name, pin string) string {
	s := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}, LoadBalancerIP: pin,
	}}
	return l.Plan(s, &metav1.ObjectMeta{}).ready().Message
}

func TestASecondSubnetsEndsAreGivenLast(t *testing.T) {
	own := []netip.Prefix{netip.MustParsePrefix("203.0.113.9/24")}
	for name, c := range map[string]struct {
		probes Probes
		order  string
	}{
		"second subnet": {Probes{Unrouted: true}, "1230"},
		"BGP":           {Probes{}, "0123"},
		"own subnet":    {Probes{Unrouted: true, Links: own}, "0123"},
	} {
		l := ledgerOfFour(c.probes)
		for last := range strings.SplitSeq(c.order, "") {
			got := ask(l, "web"+last, "")
			if !strings.HasPrefix(got, "The Service has 203.0.113."+last) {
				t.Errorf("%s: got %q, want .%s", name, got, last)
			}
		}
	}
}

func TestAPinOnASecondSubnetsEndIsExplained(t *testing.T) {
	l := ledgerOfFour(Probes{Unrouted: true})
	for pin, want := range map[string]bool{"203.0.113.0": true, "203.0.113.1": false, "203.0.113.3": true} {
		got := ask(l, pin, pin)
		if strings.Contains(got, "first or last address of 203.0.113.0/30") != want {
			t.Errorf("%s: got %q", pin, got)
		}
	}
}
