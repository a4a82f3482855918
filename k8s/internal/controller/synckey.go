package controller

import (
	"context"
	"crypto/rand"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Deleting the Secret is how the key is changed.
const syncKeyInterval = 30 * time.Second

// createSyncKey leaves one that exists as it is. The controller may not read any Secret, so it cannot look first.
func (a api) createSyncKey(namespace string) func(context.Context) error {
	return func(ctx context.Context) error {
		ref := v1alpha1.FlowSyncKey()
		return client.IgnoreAlreadyExists(a.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: ref.Name, Labels: map[string]string{"app.kubernetes.io/name": "weir"}},
			StringData: map[string]string{ref.Key: rand.Text() + rand.Text()},
		}))
	}
}
