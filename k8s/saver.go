package k8s

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
)

// A snapshot is the model at one time. It never changes.
type snapshot struct {
	time     time.Time
	services []*service
	routes   []model.Route
	peering  peering
}

// A saver writes the latest snapshot to disk, off the way of the changes.
type saver struct {
	latest  atomic.Pointer[snapshot]
	failure atomic.Pointer[string]
	wake    chan struct{}
}

func (s *saver) offer(next *snapshot) {
	s.latest.Store(next)
	signal(s.wake)
}

func (s *saver) run(ctx context.Context, dir string, log *slog.Logger) {
	var saved *snapshot
	for stopping := false; !stopping; {
		select {
		case <-ctx.Done():
			stopping = true
		case <-s.wake:
		}
		next, began := s.latest.Load(), time.Now()
		if next == saved {
			continue
		}
		err := save(dir, next)
		pause := 20 * time.Since(began) // so that saving a large model under churn takes little of a core
		if err == nil {
			saved = next
			s.failure.Store(nil)
		} else {
			message := "cannot save the model, so a restart without the API server would serve an older one: " + err.Error()
			if s.failure.Swap(&message) == nil {
				log.Error(message)
			}
			pause = max(pause, retryInterval)
			signal(s.wake)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}
