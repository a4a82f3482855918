// Package queue is the vocabulary of the controller's one work queue: how a request names its object, and how a
// reconciler asks to run again. It knows no reconciler.
package queue

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/weir-lb/weir/k8s/internal/controller/status"
	"github.com/weir-lb/weir/k8s/internal/elastic"
	"github.com/weir-lb/weir/k8s/internal/gateway"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

// A Queue holds the requests of all reconcilers.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// How long a request waits before it is reconciled again.
const (
	// MinBackoff and MaxBackoff bound the pause before a failed write is tried again.
	MinBackoff = 50 * time.Millisecond
	MaxBackoff = 10 * time.Second
	// CacheDelay is how long the cache gets to catch up, if no event says that it has.
	CacheDelay = time.Second
	// YieldDelay is how long an older object gets to be planned first.
	YieldDelay = 20 * time.Millisecond
	// ChurnDelay is how long changes of pods and Services are gathered before they are acted on.
	ChurnDelay = 100 * time.Millisecond
)

// The objects of these kinds affect each other, so one request reconciles all of a kind.
// No Service's request looks like these, which have no namespace.
var (
	AllElasticIPs = all(elastic.Kind)
	AllGateways   = all(gateway.Kind)
	AllPools      = all("AddressPool")
)

func all(kind string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: kind}}
}

// For returns the request for the object that the ledger knows by name.
func For(name types.NamespacedName) reconcile.Request {
	if kind, _ := ipam.KindOf(name); kind != "Service" {
		return all(kind)
	}
	return reconcile.Request{NamespacedName: name}
}

// These errors only mean "not yet".
var (
	ErrYield       = errors.New("an older Service goes first")
	ErrCacheBehind = errors.New("the cache is behind")
)

// Result turns an error that only means "not yet" into a pause.
func Result(err error) (reconcile.Result, error) {
	switch {
	case errors.Is(err, ErrYield):
		return reconcile.Result{RequeueAfter: YieldDelay}, nil
	case errors.Is(err, ErrCacheBehind) || status.IsStale(err):
		return reconcile.Result{RequeueAfter: CacheDelay}, nil
	}
	return reconcile.Result{}, err
}

// OnChange calls f after each change of an object of a kind. It starts the informer, and does not wait for it to sync.
func OnChange(
	ctx context.Context, informers cache.Informers, kind client.Object, f func(),
) (toolscache.ResourceEventHandlerRegistration, error) {
	informer, err := informers.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	return informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { f() },
		UpdateFunc: func(_, _ any) { f() },
		DeleteFunc: func(any) { f() },
	})
}
