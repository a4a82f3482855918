package k8s

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// An informer would back off for up to a minute, during which pods come and go unseen.
const retryInterval = time.Second

// A resource lists and watches for an informer, and says how each attempt went.
type resource struct {
	client         *rest.RESTClient
	name           string
	fields, labels string
	// absent, for a custom resource, is the list to give while its CRD is not installed.
	absent runtime.Object
	// optional says that its absence is no news.
	optional bool
	outcome  func(verb string, err error)

	requests atomic.Int64
}

func (r *resource) listWatch() cache.ListerWatcher {
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: r.list, WatchFuncWithContext: r.watch}, r)
}

// IsWatchListSemanticsUnSupported keeps the informer to one way of listing, whatever the server's version.
func (*resource) IsWatchListSemanticsUnSupported() bool { return true }

func (r *resource) request(options metav1.ListOptions) *rest.Request {
	options.FieldSelector, options.LabelSelector = r.fields, r.labels
	return r.client.Get().Resource(r.name).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (r *resource) list(ctx context.Context, options metav1.ListOptions) (list runtime.Object, err error) {
	if options.ResourceVersion == "0" {
		options.ResourceVersion = "" // a server that lags must not undo the saved model
	}
	err = r.retry(ctx, "list", true, func() (err error) { list, err = r.request(options).Do(ctx).Get(); return err })
	if apierrors.IsNotFound(err) {
		return r.absent, nil
	}
	return list, err
}

func (r *resource) watch(ctx context.Context, options metav1.ListOptions) (w watch.Interface, err error) {
	// After the empty list that stands for a missing CRD, there is no version, and the watch waits for the CRD.
	options.Watch = true
	err = r.retry(ctx, "watch", options.ResourceVersion != "", func() (err error) { w, err = r.request(options).Watch(ctx); return err })
	if err != nil {
		return nil, err
	}
	return &timedWatch{w, r}, nil
}

// A timedWatch tells if the informer does not follow it with another request, as when it backs off.
type timedWatch struct {
	watch.Interface
	resource *resource
}

func (w *timedWatch) Stop() {
	w.Interface.Stop()
	r, asked := w.resource, w.resource.requests.Load()
	time.AfterFunc(retryInterval, func() {
		if r.requests.Load() == asked {
			r.outcome("watch", errors.New("a watch has ended, and is about to begin again"))
		}
	})
}

// retry goes on until there is an answer that the informer can act on.
func (r *resource) retry(ctx context.Context, verb string, acceptMissing bool, call func() error) error {
	for {
		r.requests.Add(1)
		err := call()
		stale := apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
		if stale || ctx.Err() != nil {
			return err
		}
		if r.outcome(verb, err); err == nil || acceptMissing && r.absent != nil && apierrors.IsNotFound(err) {
			return err
		}
		pause := retryInterval
		if r.optional && apierrors.IsNotFound(err) {
			pause *= 3
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait.Jitter(pause, 1)):
		}
	}
}
