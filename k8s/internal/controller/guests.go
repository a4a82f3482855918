package controller

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/weir-lb/weir/k8s/internal/ipam"
)

// A guestKind holds addresses beside the Services. Its objects bear on each other, and so are reconciled all at once.
type guestKind interface {
	// guests asks the API server for those that the ledger must adopt.
	guests(context.Context) ([]ipam.Claimant, error)
	reconcile(context.Context) error
}

// requestFor returns the request that deals with the object which the ledger knows by a name.
func requestFor(name types.NamespacedName) reconcile.Request {
	if kind, _ := ipam.KindOf(name); kind != "Service" {
		return requestForAll(kind)
	}
	return reconcile.Request{NamespacedName: name}
}

func requestForAll(kind string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: kind}}
}

var errBehind = errors.New("the cache is behind")

// forgetGone frees the addresses of the guests that are not present, once the API server itself says that they are gone.
func (a api) forgetGone(ctx context.Context, ledger *ipam.Ledger, kind string, example client.Object, present []types.NamespacedName) (err error) {
	for _, name := range ledger.Claimants(kind) {
		if slices.Contains(present, name) {
			continue
		}
		_, own := ipam.KindOf(name)
		if failure := a.live.Get(ctx, types.NamespacedName{Namespace: name.Namespace, Name: own}, example); apierrors.IsNotFound(failure) || meta.IsNoMatchError(failure) {
			ledger.Forget(name)
		} else {
			err = errors.Join(err, failure, errBehind)
		}
	}
	return err
}

// later turns the errors that only mean "not yet" into a pause.
func later(err error) (reconcile.Result, error) {
	switch {
	case errors.Is(err, errWait):
		return reconcile.Result{RequeueAfter: turn}, nil
	case errors.Is(err, errBehind) || err != nil && harmless(err):
		return reconcile.Result{RequeueAfter: catchUp}, nil
	}
	return reconcile.Result{}, err
}
