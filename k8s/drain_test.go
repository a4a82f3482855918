package k8s

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func TestWhichAppliancesCanTakeOver(t *testing.T) {
	now := time.Unix(1000, 0)
	for name, c := range map[string]struct {
		edit           func(*v1alpha1.Appliance)
		needsBGP, want bool
	}{
		"ready":         {func(*v1alpha1.Appliance) {}, true, true},
		"drained":       {func(a *v1alpha1.Appliance) { a.Spec.Drain = true }, false, false},
		"silent":        {func(a *v1alpha1.Appliance) { a.Status.Heartbeat = metav1.Unix(980, 0) }, false, false},
		"not ready":     {func(a *v1alpha1.Appliance) { a.Status.Conditions = nil }, false, false},
		"no session":    {func(a *v1alpha1.Appliance) { a.Status.BGPPeers[0].State = "connecting" }, true, false},
		"no use of BGP": {func(a *v1alpha1.Appliance) { a.Status.BGPPeers = nil }, false, true},
	} {
		var a v1alpha1.Appliance
		a.Status.Heartbeat = metav1.Unix(985, 0)
		a.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
		a.Status.BGPPeers = []v1alpha1.PeerStatus{{State: "established"}}
		c.edit(&a)
		if got := canTakeOver(&a, c.needsBGP, now); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
