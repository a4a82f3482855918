package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

const longestSilence = 3 * v1alpha1.HeartbeatInterval

// fleet marks the Appliances that have fallen silent, and passes their problems on to the Services' owners.
type fleet struct {
	api
	heard map[types.UID]beat
	told  map[v1alpha1.Problem]bool
}

// A beat is timed by our clock, since the appliance's may be wrong.
type beat struct {
	stamp metav1.Time
	at    time.Time
}

func (f *fleet) inspect(ctx context.Context) error {
	var list v1alpha1.ApplianceList
	if err := f.live.List(ctx, &list); err != nil {
		f.heard = nil // they may be cut off just as we are
		return err
	}
	heard, told := make(map[types.UID]beat), make(map[v1alpha1.Problem]bool)
	var errs []error
	for i := range list.Items {
		a := &list.Items[i]
		last, ok := f.heard[a.UID]
		if !ok || !last.stamp.Equal(&a.Status.Heartbeat) {
			last = beat{a.Status.Heartbeat, time.Now()}
		}
		if heard[a.UID] = last; time.Since(last.at) > longestSilence {
			errs = append(errs, f.markSilent(ctx, a))
			continue
		}
		for _, problem := range a.Status.Problems {
			if !told[problem] && !f.told[problem] {
				f.tell(ctx, a.Name, problem)
			}
			told[problem] = true
		}
	}
	f.heard, f.told = heard, told
	return errors.Join(errs...)
}

func (f *fleet) markSilent(ctx context.Context, a *v1alpha1.Appliance) error {
	if c := meta.FindStatusCondition(a.Status.Conditions, v1alpha1.ConditionReady); c != nil && (c.Status == metav1.ConditionUnknown || c.Reason == v1alpha1.ReasonStopped) {
		return nil
	}
	c := condition(a, v1alpha1.ConditionReady, false, "Silent",
		"The appliance has stopped reporting. It may still forward, if it is only cut off from the API server. Run 'weir status' on it, or delete this object if it is retired.")
	c.Status = metav1.ConditionUnknown
	meta.SetStatusCondition(&a.Status.Conditions, c)
	err := f.Status().Update(ctx, a)
	if err == nil {
		f.event(a, false, c.Reason, c.Message)
	}
	return err
}

func (f *fleet) tell(ctx context.Context, appliance string, problem v1alpha1.Problem) {
	service := new(corev1.Service)
	if name, err := toolscache.ParseObjectName(problem.Service); err == nil && f.Get(ctx, name.AsNamespacedName(), service) == nil {
		f.event(service, false, "NotForwarded", fmt.Sprintf("Appliance %s: %s", appliance, problem.Message))
	}
}
