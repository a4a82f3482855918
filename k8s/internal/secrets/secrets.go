// Package secrets polls the Secrets that hold passwords and the key of flow sync. It fetches them by name and watches
// none, so that an appliance never holds or lists any other. It does not know what a password is for.
package secrets

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/apiserver"
	"github.com/weir-lb/weir/k8s/internal/wakeup"
)

const interval = 3 * time.Second

// A Result is the outcome of one attempt to fetch a password.
type Result struct {
	Password model.Secret
	Failure  string
	// Transient says that the failure is no reason to give up a password that is in use.
	Transient bool
}

// Use returns the password, or why there is none.
func (r Result) Use() (password model.Secret, refusal string) {
	if r.Password == "" {
		return "", cmp.Or(r.Failure, "its Secret has yet to be read")
	}
	return r.Password, ""
}

// Results has a Result for each key of a Secret.
type Results map[v1alpha1.SecretKey]Result

// A Fetcher polls the Secrets that are wanted. Its methods may be called from any goroutine.
type Fetcher struct {
	client  *apiserver.Client
	fetched func()
	wake    wakeup.Signal

	mu      sync.Mutex
	wanted  []v1alpha1.SecretKey
	results Results
}

// NewFetcher returns a Fetcher that calls fetched, which must not block, when there are Results to take.
func NewFetcher(client *apiserver.Client, fetched func()) *Fetcher {
	return &Fetcher{client: client, fetched: fetched, wake: wakeup.New()}
}

// Want replaces the list of Secrets, and has them fetched at once if it has changed.
func (f *Fetcher) Want(refs []v1alpha1.SecretKey) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(refs, f.wanted) {
		f.wanted = refs
		f.wake.Send()
	}
}

// Take returns the Results of the latest round, or nil if they have been taken.
func (f *Fetcher) Take() Results {
	f.mu.Lock()
	defer f.mu.Unlock()
	results := f.results
	f.results = nil
	return results
}

// Run polls until ctx ends.
func (f *Fetcher) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		case <-time.After(interval):
		}
		f.fetchAll(ctx)
	}
}

func (f *Fetcher) fetchAll(ctx context.Context) {
	f.mu.Lock()
	wanted := f.wanted
	f.mu.Unlock()
	if len(wanted) == 0 {
		return
	}
	results := make(Results)
	for _, ref := range wanted {
		if _, done := results[ref]; !done {
			results[ref] = f.fetch(ctx, ref)
		}
	}
	f.mu.Lock()
	f.results = results
	f.mu.Unlock()
	f.fetched()
}

func (f *Fetcher) fetch(ctx context.Context, ref v1alpha1.SecretKey) Result {
	var secret corev1.Secret
	request := f.client.Core.Get().Namespace(f.client.Namespace).Resource("secrets").Name(ref.Name)
	err := request.Timeout(apiserver.RequestTimeout).Do(ctx).Into(&secret)

	name := fmt.Sprintf("Secret %s/%s", f.client.Namespace, ref.Name)
	isSyncKey := ref == v1alpha1.FlowSyncKey()
	switch {
	case apierrors.IsNotFound(err) && isSyncKey: // the old key serves until there is a new one
		return Result{Failure: name + " does not exist; the controller creates it in its own namespace", Transient: true}
	case apierrors.IsNotFound(err):
		return Result{Failure: name + " does not exist; create it"}
	case err != nil:
		return Result{Failure: fmt.Sprintf("cannot read %s: %v", name, apiserver.WithoutURL(err)), Transient: true}
	}
	text, found := secret.Data[ref.Key]
	if !found {
		return Result{Failure: fmt.Sprintf("%s has no key %q; add it", name, ref.Key)}
	}
	parse := model.ParseSecret
	if isSyncKey {
		parse = model.ParseSyncKey
	}
	password, err := parse(model.SecretText(text))
	if err != nil {
		return Result{Failure: fmt.Sprintf("the key %q of %s %v", ref.Key, name, err)}
	}
	return Result{Password: password}
}
