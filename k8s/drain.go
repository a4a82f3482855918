package k8s

import (
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// CheckOtherReady returns an error unless an appliance other than the named one is known to be ready for its traffic.
// With needsBGP, that one must also have an established BGP session.
func (s *Source) CheckOtherReady(name string, needsBGP bool) error {
	if !s.health.Status().Connected {
		return errors.New("the cluster cannot be asked whether another appliance is ready")
	}
	for _, other := range s.cache.Appliances.All() {
		if !strings.EqualFold(other.Name, name) && canTakeOver(other, needsBGP, time.Now()) {
			return nil
		}
	}
	return errors.New("this is the last ready appliance; see 'kubectl get appliances'")
}

func canTakeOver(a *v1alpha1.Appliance, needsBGP bool, now time.Time) bool {
	alive := now.Sub(a.Status.Heartbeat.Time) < 2*v1alpha1.HeartbeatInterval
	ready := meta.IsStatusConditionTrue(a.Status.Conditions, v1alpha1.ConditionReady)
	hasSession := slices.ContainsFunc(a.Status.BGPPeers, func(p v1alpha1.PeerStatus) bool {
		return p.State == "established"
	})
	return alive && ready && !a.Spec.Drain && (hasSession || !needsBGP)
}
