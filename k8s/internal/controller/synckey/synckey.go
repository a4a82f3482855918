// Package synckey creates the Secret with the key by which appliances authenticate flow sync. It never reads a Secret.
package synckey

import (
	"context"
	"crypto/rand"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Interval is how often to call Create. An operator changes the key by deleting the Secret.
const Interval = 30 * time.Second

// Create leaves a Secret that exists as it is. The controller may not read Secrets, so it cannot look first.
func Create(ctx context.Context, c client.Writer, namespace string) error {
	ref := v1alpha1.FlowSyncKey()
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace,
			Name:      ref.Name,
			Labels:    map[string]string{"app.kubernetes.io/name": "weir"},
		},
		StringData: map[string]string{ref.Key: rand.Text() + rand.Text()},
	}
	return client.IgnoreAlreadyExists(c.Create(ctx, secret))
}
