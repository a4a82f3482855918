// Package claims holds the steps that every reconciler of an object with addresses takes between the ledger and the
// API server. It knows no kind in particular.
package claims

import (
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/k8s/internal/controller/queue"
	"github.com/weir-lb/weir/k8s/internal/controller/status"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

// ReleaseDeleted frees the addresses of the claimants of one kind that are not among those cached. The cache may only
// be behind, so the API server itself must say that each is gone. Scratch is an empty object of the kind.
func ReleaseDeleted(
	ctx context.Context, live client.Reader, ledger *ipam.Ledger,
	kind string, scratch client.Object, cached []types.NamespacedName,
) error {
	var errs []error
	for _, name := range ledger.Claimants(kind) {
		if slices.Contains(cached, name) {
			continue
		}
		err := live.Get(ctx, ipam.ObjectKey(name), scratch)
		if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
			ledger.Forget(name)
		} else {
			errs = append(errs, err, queue.ErrCacheBehind)
		}
	}
	return errors.Join(errs...)
}

// AnnounceSkipped tells of the addresses that a plan has passed over because they are in use.
// It makes one Event for all, since a second one for the same version of an object would only be counted.
func AnnounceSkipped(api status.Client, object client.Object, plan ipam.Plan) {
	if len(plan.Skipped) > 0 {
		api.Event(object, false, ipam.ReasonAddressInUse, strings.Join(plan.Skipped, " "))
	}
}
