// Package heartbeats marks the Appliances that have stopped reporting. It knows nothing of what they serve.
package heartbeats

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/status"
)

// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=appliances/status,verbs=update

const (
	// Interval is how often to call Check.
	Interval = v1alpha1.HeartbeatInterval / 2
	timeout  = 3 * v1alpha1.HeartbeatInterval
)

// A Monitor remembers the last heartbeat of each Appliance. It belongs to one goroutine.
type Monitor struct {
	api  status.Client
	last map[types.UID]heartbeat
}

type heartbeat struct {
	stamp metav1.Time // by the appliance's clock, which may be wrong
	seen  time.Time   // by ours
}

// New returns a Monitor that gives every Appliance a whole timeout from the first Check.
func New(api status.Client) *Monitor { return &Monitor{api: api} }

// Check sets Ready to Unknown on each Appliance whose heartbeat has not changed for the timeout.
func (m *Monitor) Check(ctx context.Context, now time.Time) error {
	var list v1alpha1.ApplianceList
	if err := m.api.Live.List(ctx, &list); err != nil {
		m.last = nil // the appliances may be cut off just as we are
		return err
	}
	latest := make(map[types.UID]heartbeat)
	var errs []error
	for i := range list.Items {
		a := &list.Items[i]
		beat, known := m.last[a.UID]
		if !known || !beat.stamp.Equal(&a.Status.Heartbeat) {
			beat = heartbeat{a.Status.Heartbeat, now}
		}
		latest[a.UID] = beat
		if a.Running() && now.Sub(beat.seen) > timeout {
			errs = append(errs, m.markSilent(ctx, a))
		}
	}
	m.last = latest
	return errors.Join(errs...)
}

func (m *Monitor) markSilent(ctx context.Context, a *v1alpha1.Appliance) error {
	c := status.Condition(a, v1alpha1.ConditionReady, false, "Silent",
		"The appliance has stopped reporting. It may still forward, if it is only cut off from the API server. "+
			"Run 'weir status' on it, or delete this object if it is retired.")
	c.Status = metav1.ConditionUnknown
	meta.SetStatusCondition(&a.Status.Conditions, c)
	if err := m.api.Status().Update(ctx, a); err != nil {
		return err
	}
	m.api.Event(a, false, c.Reason, c.Message)
	return nil
}
