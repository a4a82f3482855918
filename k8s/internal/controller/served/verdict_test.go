package served

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func reporting(list ...*v1alpha1.Serving) (all []*v1alpha1.Appliance) {
	for i, s := range list {
		a := &v1alpha1.Appliance{Status: v1alpha1.ApplianceStatus{Serving: s}}
		a.Name = fmt.Sprint("lb-", i)
		all = append(all, a)
	}
	return all
}

func TestOnlyTheAppliancesThatDrawTrafficCount(t *testing.T) {
	addr := []string{"192.0.2.100"}
	named := []v1alpha1.Failure{{Reason: v1alpha1.ReasonBackendsUnreachable, Service: "shop/web"}}
	unnamed := []v1alpha1.Failure{{Reason: v1alpha1.ReasonNoEndpoints, Addresses: []string{"192.0.2.1-192.0.2.200"}}}
	for name, c := range map[string]struct {
		reports []*v1alpha1.Serving
		want    string
	}{
		"a backup fails": {
			[]*v1alpha1.Serving{{Withheld: addr, Failures: named}, {Announced: addr}},
			"True Served",
		},
		"the master fails": {
			[]*v1alpha1.Serving{{Withheld: addr}, {Announced: addr, Failures: named}},
			"False BackendsUnreachable",
		},
		"a route is withdrawn": {[]*v1alpha1.Serving{{Withheld: addr, Failures: unnamed}}, "False NoEndpoints"},
		"nobody is master":     {[]*v1alpha1.Serving{{Withheld: addr}}, "False NotAnnounced"},
		"it is new":            {[]*v1alpha1.Serving{{}}, "Unknown Pending"},
		"an earlier version":   {[]*v1alpha1.Serving{{Withheld: addr}, nil}, " "},
	} {
		v := readReports(reporting(c.reports...)).judge("shop/web", []netip.Addr{netip.MustParseAddr(addr[0])})
		if got := string(v.status) + " " + v.reason; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAFailoverWritesNothingAndAnOutageEachServiceOnce(t *testing.T) {
	const services = 1000
	var (
		v   = NewTracker()
		now = time.Unix(1, 0)
	)
	for i := range services {
		var s corev1.Service
		s.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: fmt.Sprintf("10.0.%d.%d", i/256, i%256)}}
		v.Render(&s, types.NamespacedName{Namespace: "shop", Name: fmt.Sprint(i)}, &s.Status.Conditions, true)
	}
	pass := func(what string, seconds, want int, all []*v1alpha1.Appliance) {
		t.Helper()
		writes := 0
		for range seconds {
			now = now.Add(ReviewInterval)
			n := len(v.Review(all, func(types.NamespacedName) bool { return true }, now))
			if n > reviewBudget {
				t.Fatalf("%s: %d writes in one review", what, n)
			}
			writes += n
		}
		if writes != want {
			t.Fatalf("%s: %d writes, want %d", what, writes, want)
		}
	}
	pool := []string{"10.0.0.0-10.0.255.255"}
	master := &v1alpha1.Serving{Announced: pool}
	backup := &v1alpha1.Serving{Withheld: pool}
	pass("the start", 20, services, reporting(master, backup))
	pass("an election", 4, 0, reporting(backup, backup))
	pass("the new master", 20, 0, reporting(backup, master))
	pass("an outage", 60, services, nil)
}
