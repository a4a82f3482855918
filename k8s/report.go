package k8s

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

const (
	fieldManager = "weir"

	// A change is reported within reportInterval. The report also shows a stalled API server, as a watch cannot.
	reportInterval = 2 * time.Second
	reportTimeout  = 5 * time.Second
	goodbyeTimeout = time.Second
)

// A reporter keeps the Appliance object current.
type reporter struct {
	*Source
	sent    v1alpha1.Appliance
	current bool // the API server has sent
}

func (s *Source) report(ctx context.Context, a Appliance) {
	r := &reporter{Source: s}
	for ctx.Err() == nil {
		if object, faults, err := a.Describe(ctx); err == nil {
			ready := metav1.Condition{Status: metav1.ConditionTrue, Reason: "Serving", Message: "The appliance is ready for traffic."}
			if len(faults) > 0 {
				ready = metav1.Condition{Status: metav1.ConditionFalse, Reason: "NotReady", Message: strings.Join(faults, "; ")}
			}
			if object.Status.Drain != "" {
				ready.Reason = "Drained"
			}
			object.Status.AddressProbes = s.prober.status()
			r.send(ctx, reportTimeout, object, ready)
		}
		select {
		case <-ctx.Done():
		case <-s.reportNow:
		case <-time.After(reportInterval):
		}
	}
	if r.sent.Name != "" {
		r.send(context.WithoutCancel(ctx), goodbyeTimeout, r.sent,
			metav1.Condition{Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonStopped, Message: "The appliance was stopped. Start it, or delete this object if it is retired."})
	}
}

func (r *reporter) send(ctx context.Context, timeout time.Duration, next v1alpha1.Appliance, ready metav1.Condition) {
	next.APIVersion, next.Kind, ready.Type = v1alpha1.GroupVersion.String(), "Appliance", v1alpha1.ConditionReady
	next.Status.Status, next.Status.Heartbeat = *r.sent.Status.Status.DeepCopy(), r.sent.Status.Heartbeat
	meta.SetStatusCondition(&next.Status.Conditions, ready)
	if r.current && equality.Semantic.DeepEqual(next, r.sent) && time.Since(r.sent.Status.Heartbeat.Time) < v1alpha1.HeartbeatInterval-reportInterval {
		return
	}
	next.Status.Heartbeat = metav1.Now()

	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var err error
	if !r.current || next.Name != r.sent.Name || !maps.Equal(next.Labels, r.sent.Labels) {
		err = r.register(limited, v1alpha1.Appliance{TypeMeta: next.TypeMeta, ObjectMeta: next.ObjectMeta})
	}
	deleted := false
	if err == nil {
		err = r.apply(limited, v1alpha1.Appliance{TypeMeta: next.TypeMeta, ObjectMeta: metav1.ObjectMeta{Name: next.Name}, Status: next.Status}, "status")
		deleted = apierrors.IsNotFound(err) // so the next round creates it again
	}
	r.sent, r.current = next, err == nil
	if !deleted && ctx.Err() == nil && r.link.attempted("patch", "appliances/status", "", true, err) {
		r.news.add(func(*batch) {})
	}
}

// register creates the object, and closes it to the shared token if the appliance has no need of that.
func (r *reporter) register(ctx context.Context, object v1alpha1.Appliance) error {
	user, err := r.identity(ctx)
	if err != nil {
		return err
	}
	if namesAppliance(user) {
		object.Annotations = map[string]string{v1alpha1.AnnotationOwnCredentials: "true"}
	}
	return r.apply(ctx, object)
}

func (r *reporter) apply(ctx context.Context, object v1alpha1.Appliance, subresource ...string) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return r.clients.weir.Patch(types.ApplyPatchType).Resource("appliances").Name(object.Name).SubResource(subresource...).
		Param("fieldManager", fieldManager).Param("force", "true").Body(body).Do(ctx).Error()
}
