package k8s

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Secrets are fetched by name, and not watched, so that an appliance never holds or lists any other.
const secretInterval = 3 * time.Second

// A reading is what became of one attempt to fetch a password.
type reading struct {
	password model.Secret
	failure  string
	passing  bool // it says nothing of the Secret itself
}

// use returns the password, or why there is none.
func (r reading) use() (model.Secret, string) {
	if r.password == "" {
		return "", cmp.Or(r.failure, "its Secret has yet to be read")
	}
	return r.password, ""
}

type readings map[v1alpha1.SecretKey]reading

// secrets names those that are needed.
type secrets struct {
	wanted atomic.Pointer[[]v1alpha1.SecretKey]
	wake   chan struct{}
}

func (s *Source) fetchSecrets(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.secrets.wake:
		case <-time.After(secretInterval):
		}
		if wanted := s.secrets.wanted.Load(); wanted != nil && len(*wanted) > 0 {
			all := make(readings)
			for _, ref := range *wanted {
				if _, done := all[ref]; !done {
					all[ref] = s.fetch(ctx, ref)
				}
			}
			s.news.add(func(b *batch) { b.readings = all })
		}
	}
}

func (s *Source) fetch(ctx context.Context, ref v1alpha1.SecretKey) reading {
	var secret corev1.Secret
	err := s.clients.core.Get().Namespace(s.Namespace).Resource("secrets").Name(ref.Name).Timeout(reportTimeout).Do(ctx).Into(&secret)
	name := fmt.Sprintf("Secret %s/%s", s.Namespace, ref.Name)
	text, found := secret.Data[ref.Key]
	parse, advice := model.ParseSecret, "create it"
	if ref == v1alpha1.FlowSyncKey() {
		parse, advice = model.ParseSyncKey, "the controller creates it in its own namespace"
	}
	switch password, invalid := parse(model.SecretText(text)); {
	case apierrors.IsNotFound(err):
		return reading{failure: name + " does not exist; " + advice, passing: ref == v1alpha1.FlowSyncKey()} // the old key serves until there is a new one
	case err != nil:
		return reading{failure: fmt.Sprintf("cannot read %s: %v", name, withoutURL(err)), passing: true}
	case !found:
		return reading{failure: fmt.Sprintf("%s has no key %q; add it", name, ref.Key)}
	case invalid != nil:
		return reading{failure: fmt.Sprintf("the key %q of %s %v", ref.Key, name, invalid)}
	default:
		return reading{password: password}
	}
}
