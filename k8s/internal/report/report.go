// Package report keeps an appliance's own Appliance object current, with a heartbeat. It is told what to say, and knows
// nothing of the cluster's other objects.
package report

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/apiserver"
	"github.com/weir-lb/weir/k8s/internal/wakeup"
)

// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=appliances,verbs=create;patch
// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=appliances/status,verbs=patch

const (
	// A change is reported within this time. The report also shows a stalled API server, as a watch cannot.
	interval = 2 * time.Second
	// The last report must not hold up a shutdown.
	stopTimeout = time.Second
)

// A Reporter writes one Appliance.
type Reporter struct {
	client *apiserver.Client
	health *apiserver.Health
	wake   wakeup.Signal

	// These belong to Run.
	sent     v1alpha1.Appliance
	accepted bool // the API server has stored sent
}

// New returns a Reporter that records the outcome of its writes in health.
func New(client *apiserver.Client, health *apiserver.Health) *Reporter {
	return &Reporter{client: client, health: health, wake: wakeup.New()}
}

// Trigger has the object brought up to date now. It does not wait for that, and may be called from any goroutine.
func (r *Reporter) Trigger() { r.wake.Send() }

// Run reports until ctx ends, and then marks the object as stopped. Describe also says why the appliance is not ready.
func (r *Reporter) Run(ctx context.Context, describe func(context.Context) (v1alpha1.Appliance, []string, error)) {
	for ctx.Err() == nil {
		if object, faults, err := describe(ctx); err == nil {
			r.send(ctx, apiserver.RequestTimeout, object, readyCondition(object, faults))
		}
		select {
		case <-ctx.Done():
		case <-r.wake:
		case <-time.After(interval):
		}
	}
	if r.sent.Name != "" {
		stopped := metav1.Condition{
			Type:    v1alpha1.ConditionReady,
			Status:  metav1.ConditionFalse,
			Reason:  v1alpha1.ReasonStopped,
			Message: "The appliance was stopped. Start it, or delete this object if it is retired.",
		}
		r.send(context.WithoutCancel(ctx), stopTimeout, r.sent, stopped)
	}
}

func readyCondition(object v1alpha1.Appliance, faults []string) metav1.Condition {
	c := metav1.Condition{
		Type:    v1alpha1.ConditionReady,
		Status:  metav1.ConditionTrue,
		Reason:  "Serving",
		Message: "The appliance is ready for traffic.",
	}
	if len(faults) > 0 {
		c.Status = metav1.ConditionFalse
		c.Reason = "NotReady"
		c.Message = strings.Join(faults, "; ")
	}
	if object.Status.Drain != "" {
		c.Reason = "Drained"
	}
	return c
}

// send writes nothing if nothing has changed and no heartbeat is due.
func (r *Reporter) send(ctx context.Context, timeout time.Duration, next v1alpha1.Appliance, ready metav1.Condition) {
	next.TypeMeta = metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Appliance"}
	next.Status.Heartbeat = r.sent.Status.Heartbeat
	next.Status.Conditions = slices.Clone(r.sent.Status.Conditions) // for the time of the last transition
	meta.SetStatusCondition(&next.Status.Conditions, ready)
	heartbeatDue := time.Since(r.sent.Status.Heartbeat.Time) >= v1alpha1.HeartbeatInterval-interval
	if r.accepted && !heartbeatDue && equality.Semantic.DeepEqual(next, r.sent) {
		return
	}
	next.Status.Heartbeat = metav1.Now()

	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	deleted, err := r.write(limited, next)
	r.sent = next
	r.accepted = err == nil
	if !deleted && ctx.Err() == nil {
		r.health.Record(apiserver.Request{Verb: "patch", Resource: "appliances/status", Custom: true}, err)
	}
}

// write also says whether it failed because somebody has deleted the object. The next write then creates it again.
func (r *Reporter) write(ctx context.Context, next v1alpha1.Appliance) (deleted bool, err error) {
	if !r.accepted || next.Name != r.sent.Name || !maps.Equal(next.Labels, r.sent.Labels) {
		if err := r.register(ctx, v1alpha1.Appliance{TypeMeta: next.TypeMeta, ObjectMeta: next.ObjectMeta}); err != nil {
			return false, err
		}
	}
	onlyStatus := v1alpha1.Appliance{TypeMeta: next.TypeMeta, Status: next.Status}
	onlyStatus.Name = next.Name
	err = r.apply(ctx, onlyStatus, "status")
	return apierrors.IsNotFound(err), err
}

// register creates the object, and closes it to the shared token if the appliance has no need of that.
func (r *Reporter) register(ctx context.Context, object v1alpha1.Appliance) error {
	user, err := r.client.Identity(ctx)
	if err != nil {
		return err
	}
	if namesAppliance(user) {
		object.Annotations = map[string]string{v1alpha1.AnnotationOwnCredentials: "true"}
	}
	return r.apply(ctx, object)
}

// namesAppliance reports whether credentials are for one appliance alone, as the chart's admission policy reads them.
func namesAppliance(user authenticationv1.UserInfo) bool {
	onNode := len(user.Extra["authentication.kubernetes.io/node-name"]) > 0
	account := user.Username[strings.LastIndex(user.Username, ":")+1:]
	return onNode || strings.HasPrefix(account, v1alpha1.ApplianceAccount+"-")
}

func (r *Reporter) apply(ctx context.Context, object v1alpha1.Appliance, subresource ...string) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return r.client.Weir.Patch(types.ApplyPatchType).
		Resource("appliances").Name(object.Name).SubResource(subresource...).
		Param("fieldManager", apiserver.UserAgent).Param("force", "true").
		Body(body).Do(ctx).Error()
}
