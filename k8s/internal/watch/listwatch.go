package watch

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/weir-lb/weir/k8s/internal/apiserver"
)

// An informer would back off for up to a minute, during which pods come and go unseen.
const retryInterval = time.Second

// A resource lists and watches for an informer, and records how each attempt went.
type resource struct {
	client         *rest.RESTClient
	name           string
	fields, labels string // selectors
	// emptyList is set for a custom resource, and stands for its objects while its CRD is not installed.
	emptyList runtime.Object
	// optional says that a missing CRD is normal, and gets no warning.
	optional bool
	record   func(apiserver.Request, error)

	requests atomic.Int64
}

func (r *resource) listWatch() toolscache.ListerWatcher {
	lw := &toolscache.ListWatch{ListWithContextFunc: r.list, WatchFuncWithContext: r.watch}
	return toolscache.ToListWatcherWithWatchListSemantics(lw, r)
}

// IsWatchListSemanticsUnSupported keeps the informer to one way of listing, whatever the server's version.
func (*resource) IsWatchListSemanticsUnSupported() bool { return true }

func (r *resource) request(options metav1.ListOptions) *rest.Request {
	options.FieldSelector = r.fields
	options.LabelSelector = r.labels
	return r.client.Get().Resource(r.name).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (r *resource) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	if options.ResourceVersion == "0" {
		options.ResourceVersion = "" // a server that lags must not undo the saved model
	}
	var list runtime.Object
	err := r.retry(ctx, "list", true, func() (err error) {
		list, err = r.request(options).Do(ctx).Get()
		return err
	})
	if apierrors.IsNotFound(err) {
		return r.emptyList, nil
	}
	return list, err
}

func (r *resource) watch(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
	options.Watch = true
	// After the empty list that stands for a missing CRD there is no version, and the watch waits for the CRD.
	acceptMissing := options.ResourceVersion != ""
	var w apiwatch.Interface
	err := r.retry(ctx, "watch", acceptMissing, func() (err error) {
		w, err = r.request(options).Watch(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &timedWatch{w, r}, nil
}

// A timedWatch records a failure if the informer does not follow it with another request, as when it backs off.
type timedWatch struct {
	apiwatch.Interface
	resource *resource
}

func (w *timedWatch) Stop() {
	w.Interface.Stop()
	r := w.resource
	before := r.requests.Load()
	time.AfterFunc(retryInterval, func() {
		if r.requests.Load() == before {
			r.recordOutcome("watch", errors.New("a watch has ended, and is about to begin again"))
		}
	})
}

// retry goes on until there is an answer that the informer can act on.
func (r *resource) retry(ctx context.Context, verb string, acceptMissing bool, call func() error) error {
	for {
		r.requests.Add(1)
		err := call()
		if isStaleVersion(err) || ctx.Err() != nil {
			return err
		}
		r.recordOutcome(verb, err)
		missingCRD := r.emptyList != nil && apierrors.IsNotFound(err)
		if err == nil || missingCRD && acceptMissing {
			return err
		}
		pause := retryInterval
		if missingCRD && r.optional {
			pause *= 3
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait.Jitter(pause, 1)):
		}
	}
}

// isStaleVersion reports whether the informer has to list again.
func isStaleVersion(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

func (r *resource) recordOutcome(verb string, err error) {
	if r.optional && apierrors.IsNotFound(err) {
		err = nil
	}
	r.record(apiserver.Request{
		Verb:     verb,
		Resource: r.name,
		Selector: r.fields + r.labels,
		Custom:   r.emptyList != nil,
	}, err)
}
