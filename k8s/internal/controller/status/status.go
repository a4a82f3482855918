// Package status is how reconcilers tell users what they have decided: by conditions and Events.
// It knows no reconciler, and decides nothing.
package status

import (
	"log/slog"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/recorder"

	"github.com/weir-lb/weir/k8s/internal/ipam"
)

// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// The API server refuses an Event with a longer message.
const maxEventMessage = 1024

// A Client reads objects, writes their status, and records Events on them.
type Client struct {
	client.Client               // reads from the cache
	Live          client.Reader // reads from the API server
	Events        recorder.EventRecorder
	Log           *slog.Logger
}

// Condition returns a condition for the current generation of an object.
func Condition(object metav1.Object, kind string, holds bool, reason, message string) metav1.Condition {
	c := metav1.Condition{
		Type:               kind,
		Status:             metav1.ConditionFalse,
		Reason:             reason,
		Message:            message,
		ObservedGeneration: object.GetGeneration(),
	}
	if holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// Announce records an Event for a condition that has just been written, unless it said the same before.
// Probing ends in a moment, and so gets no Event.
func (c Client) Announce(object client.Object, before []metav1.Condition, now metav1.Condition, good bool) {
	if now.Reason == ipam.ReasonProbing {
		return
	}
	old := meta.FindStatusCondition(before, now.Type)
	if old == nil || old.Reason != now.Reason || old.Message != now.Message {
		c.Event(object, good, now.Reason, now.Message)
	}
}

// Event records an Event, which is a warning unless it is good, and logs it.
func (c Client) Event(object client.Object, good bool, reason, message string) {
	kind := corev1.EventTypeNormal
	if !good {
		kind = corev1.EventTypeWarning
	}
	note := strings.ToValidUTF8(message[:min(len(message), maxEventMessage)], "")
	c.Events.Eventf(object, nil, kind, reason, "Reconcile", "%s", note)
	c.Log.Info(message, "object", client.ObjectKeyFromObject(object), "reason", reason)
}

// IsStale reports whether a write failed because its object has changed or gone. A watch will deliver that change.
func IsStale(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// IgnoreStale returns nil for an error of which IsStale is true.
func IgnoreStale(err error) error {
	if IsStale(err) {
		return nil
	}
	return err
}
