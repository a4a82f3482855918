package services

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

// RemoveFinalizers lets every Service be deleted without a controller, and returns
// how many it changed. Their addresses stay, and appliances go on serving them.
func RemoveFinalizers(ctx context.Context, c client.Client) (changed int, err error) {
	var all corev1.ServiceList
	if err := c.List(ctx, &all); err != nil {
		return 0, err
	}
	var errs []error
	for _, s := range all.Items {
		if !slices.Contains(s.Finalizers, v1alpha1.Finalizer) {
			continue
		}
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			if err := c.Get(ctx, client.ObjectKeyFromObject(&s), &s); err != nil {
				return err
			}
			next := s.DeepCopy()
			ipam.RemoveFinalizer(next)
			return patch(ctx, c, &s, next)
		})
		if err == nil {
			changed++
		}
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return changed, errors.Join(errs...)
}
