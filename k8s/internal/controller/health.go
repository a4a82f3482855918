package controller

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// An informer asks again within a minute, so a refusal that is older than this has been fixed.
const refusalLife = 65 * time.Second

// health serves /healthz, and /readyz, which names the permission that a watch lacks.
type health struct {
	last atomic.Pointer[refusal]
}

type refusal struct {
	err error
	at  time.Time
}

func (h *health) watchFailed(ctx context.Context, r *toolscache.Reflector, err error) {
	if apierrors.IsForbidden(err) {
		h.last.Store(&refusal{err, time.Now()})
	}
	toolscache.DefaultWatchErrorHandler(ctx, r, err)
}

func (h *health) serve(m manager.Manager, address string) error {
	if address == "" {
		return nil
	}
	ok := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if last := h.last.Load(); last != nil && time.Since(last.at) < refusalLife {
			http.Error(w, last.err.Error(), http.StatusServiceUnavailable)
		} else {
			ok(w, r)
		}
	})
	return m.Add(&manager.Server{
		Name:   "health",
		Server: &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 10 * time.Second},
	})
}
